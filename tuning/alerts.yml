# Prometheus alert rules for ringwake. They expect a job named ringwake for each cluster's nodes.
# After a change: promtool test rules tuning/alerts.test.yml
groups:
  - name: ringwake
    rules:
      - alert: RingwakeNodeDown
        expr: up{job="ringwake"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: It is down, starting or stuck, or refuses Prometheus's login. Read its log.

      - alert: RingwakeNodeNotReady
        expr: ringwake_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready"
          description: Its /health/ready says why.

      - alert: RingwakeNoController
        expr: max by (job) (ringwake_controller_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller"
          description: No leader can be replaced until a majority of the voters is up.

      - alert: RingwakePartitionsOffline
        expr: max by (job) (ringwake_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader"
          description: They cannot be written or read. Run `ringwake cluster status`.

      - alert: RingwakePartitionsUnderMinIsr
        expr: sum by (job) (ringwake_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all"
          description: They have fewer replicas in sync than min.insync.replicas.

      - alert: RingwakePartitionsUnderReplicated
        expr: sum by (job) (ringwake_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync"
          description: ringwake_out_of_sync_replicas shows which running node is behind.

      - alert: RingwakeDriveFailed
        expr: ringwake_disk_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} is out of use"
          description: It stays so until the node restarts. The node's log has the cause.

      - alert: RingwakeReplicasDamaged
        expr: ringwake_ailing_replicas{ailment="damaged"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} damaged replicas"
          description: No other replica has mended them yet. Run `ringwake cluster status`.

      - alert: RingwakeDiskFilling
        expr: |
          ringwake_disk_free_bytes / ringwake_disk_size_bytes < 0.1
          or (
            ringwake_disk_free_bytes / ringwake_disk_size_bytes < 0.4
            and predict_linear(ringwake_disk_free_bytes[1h], 4 * 3600) < 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free"
          description: A full disk refuses producers. Shorten retention, or add a drive or a node.

      - alert: RingwakeProduceSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(ringwake_request_duration_seconds_bucket{api="Produce"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 500 ms for one Produce in a hundred"
          description: ringwake_request_stage_seconds shows whether it is the queue, the disk or replication.

      - alert: RingwakeShardSaturated
        expr: rate(ringwake_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is over 90% busy"
          description: If the others are not, give the busiest topic more partitions.

      - alert: RingwakeConsumerLagGrowing
        # The lag has no `instance` here, so the alert outlasts a move of the group's coordinator.
        expr: |
          max by (job, group, topic) (ringwake_group_lag) > 10000
          and max by (job, group, topic) (ringwake_group_lag)
            > max by (job, group, topic) (ringwake_group_lag offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is falling behind on {{ $labels.topic }}"
          description: Its consumers have stopped, or are slower than the producers.
