# Each alert stays quiet at first, and then fires: promtool test rules tuning/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: up{job="ringwake",instance="a"}
        values: 1x4 0x5
    alert_rule_test:
      - {alertname: RingwakeNodeDown, eval_time: 5m}
      - alertname: RingwakeNodeDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: ringwake, instance: a}
            exp_annotations:
              summary: a cannot be scraped
              description: It is down, starting or stuck, or refuses Prometheus's login. Read its log.

  - interval: 1m
    input_series:
      - series: ringwake_ready{job="ringwake",instance="a"}
        values: 1x4 0x5
    alert_rule_test:
      - {alertname: RingwakeNodeNotReady, eval_time: 6m}
      - alertname: RingwakeNodeNotReady
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a}
            exp_annotations:
              summary: a is not ready
              description: Its /health/ready says why.

  - interval: 1m
    input_series:
      - series: ringwake_controller_active{job="ringwake",instance="a"}
        values: 1x4 0x5
      - series: ringwake_controller_active{job="ringwake",instance="b"}
        values: 0x10
    alert_rule_test:
      - {alertname: RingwakeNoController, eval_time: 5m}
      - alertname: RingwakeNoController
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: ringwake}
            exp_annotations:
              summary: ringwake has no controller
              description: No leader can be replaced until a majority of the voters is up.

  - interval: 1m
    input_series:
      - series: ringwake_cluster_offline_partitions{job="ringwake",instance="a"}
        values: 0x4 3x5
      - series: ringwake_cluster_offline_partitions{job="ringwake",instance="b"}
        values: 0x4 3x5
    alert_rule_test:
      - {alertname: RingwakePartitionsOffline, eval_time: 5m}
      - alertname: RingwakePartitionsOffline
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: ringwake}
            exp_annotations:
              summary: 3 partitions have no leader
              description: They cannot be written or read. Run `ringwake cluster status`.

  - interval: 1m
    input_series:
      - series: ringwake_under_min_isr_partitions{job="ringwake",instance="a"}
        values: 0x4 3x5
      - series: ringwake_under_min_isr_partitions{job="ringwake",instance="b"}
        values: 0x4 3x5
    alert_rule_test:
      - {alertname: RingwakePartitionsUnderMinIsr, eval_time: 5m}
      - alertname: RingwakePartitionsUnderMinIsr
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: ringwake}
            exp_annotations:
              summary: 6 partitions refuse acks=all
              description: They have fewer replicas in sync than min.insync.replicas.

  - interval: 1m
    input_series:
      - series: ringwake_under_replicated_partitions{job="ringwake",instance="a"}
        values: 0x4 2x15
    alert_rule_test:
      - {alertname: RingwakePartitionsUnderReplicated, eval_time: 14m}
      - alertname: RingwakePartitionsUnderReplicated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake}
            exp_annotations:
              summary: 2 partitions have a replica out of sync
              description: ringwake_out_of_sync_replicas shows which running node is behind.

  - interval: 1m
    input_series:
      - series: ringwake_disk_failed{job="ringwake",instance="a",path="/data"}
        values: 0x4 1x5
    alert_rule_test:
      - {alertname: RingwakeDriveFailed, eval_time: 4m}
      - alertname: RingwakeDriveFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: ringwake, instance: a, path: /data}
            exp_annotations:
              summary: /data on a is out of use
              description: It stays so until the node restarts. The node's log has the cause.

  - interval: 1m
    input_series:
      - series: ringwake_ailing_replicas{job="ringwake",instance="a",ailment="damaged"}
        values: 0x4 2x15
      - series: ringwake_ailing_replicas{job="ringwake",instance="a",ailment="full"}
        values: 1x20
    alert_rule_test:
      - {alertname: RingwakeReplicasDamaged, eval_time: 14m}
      - alertname: RingwakeReplicasDamaged
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a, ailment: damaged}
            exp_annotations:
              summary: a has 2 damaged replicas
              description: No other replica has mended them yet. Run `ringwake cluster status`.

  - interval: 1m
    input_series:
      - series: ringwake_disk_size_bytes{job="ringwake",instance="a",path="/data"}
        values: 1000x90
      - series: ringwake_disk_free_bytes{job="ringwake",instance="a",path="/data"}
        values: 500-2x90
      - series: ringwake_disk_size_bytes{job="ringwake",instance="steady",path="/data"}
        values: 1000x90
      - series: ringwake_disk_free_bytes{job="ringwake",instance="steady",path="/data"}
        values: 200x90
    alert_rule_test:
      - {alertname: RingwakeDiskFilling, eval_time: 55m}
      - alertname: RingwakeDiskFilling
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a, path: /data}
            exp_annotations:
              summary: /data on a has 37% free
              description: A full disk refuses producers. Shorten retention, or add a drive or a node.

  - interval: 1m
    input_series:
      - series: ringwake_disk_size_bytes{job="ringwake",instance="a",path="/data"}
        values: 1000x20
      - series: ringwake_disk_free_bytes{job="ringwake",instance="a",path="/data"}
        values: 50x20
    alert_rule_test:
      - {alertname: RingwakeDiskFilling, eval_time: 9m}
      - alertname: RingwakeDiskFilling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a, path: /data}
            exp_annotations:
              summary: /data on a has 5% free
              description: A full disk refuses producers. Shorten retention, or add a drive or a node.

  - interval: 1m
    input_series:
      - series: ringwake_request_duration_seconds_bucket{job="ringwake",instance="a",api="Produce",le="0.5"}
        values: 0+100x10 1090+90x20
      - series: ringwake_request_duration_seconds_bucket{job="ringwake",instance="a",api="Produce",le="1"}
        values: 0+100x30
      - series: ringwake_request_duration_seconds_bucket{job="ringwake",instance="a",api="Produce",le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: RingwakeProduceSlow, eval_time: 15m}
      - alertname: RingwakeProduceSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a}
            exp_annotations:
              summary: a takes over 500 ms for one Produce in a hundred
              description: ringwake_request_stage_seconds shows whether it is the queue, the disk or replication.

  - interval: 1m
    input_series:
      - series: ringwake_shard_busy_seconds_total{job="ringwake",instance="a",shard="0"}
        values: 0+30x30
      - series: ringwake_shard_busy_seconds_total{job="ringwake",instance="a",shard="1"}
        values: 0+58x30
    alert_rule_test:
      - {alertname: RingwakeShardSaturated, eval_time: 14m}
      - alertname: RingwakeShardSaturated
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, instance: a, shard: "1"}
            exp_annotations:
              summary: Shard 1 of a is over 90% busy
              description: If the others are not, give the busiest topic more partitions.

  - interval: 1m
    input_series:
      - series: ringwake_group_lag{job="ringwake",instance="a",group="slow",topic="orders"}
        values: 20000+100x17 stale
      - series: ringwake_group_lag{job="ringwake",instance="b",group="slow",topic="orders"}
        values: _x18 21800+100x15
      - series: ringwake_group_lag{job="ringwake",instance="a",group="gaining",topic="orders"}
        values: 90000-100x30
    alert_rule_test:
      - {alertname: RingwakeConsumerLagGrowing, eval_time: 24m}
      - alertname: RingwakeConsumerLagGrowing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: ringwake, group: slow, topic: orders}
            exp_annotations:
              summary: slow is falling behind on orders
              description: Its consumers have stopped, or are slower than the producers.
