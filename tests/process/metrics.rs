//! `/metrics` and `/metrics/summary`. tests/interop/test_metrics.py has a real Prometheus read them.

use std::collections::BTreeMap;
use std::time::Duration;

use ringwake::client::{
    Acl, AclOperation, Client, GroupOffset, NewTopic, Position, QuotaEntity, QuotaKind, QuotaName,
    Record, ResourceType, Sasl,
};

use crate::cluster::trio::{IDS, Trio, all_but};
use crate::harness::http::Caller;
use crate::harness::{Broker, SUPERUSER, SUPERUSER_PASSWORD, eventually, soon};

const ONE_COORDINATOR: &str = "--set=offsets.topic.num.partitions=1";

fn get(broker: &Broker, path: &str) -> String {
    let reply = Caller::of(broker).get_blocking(path);
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.text
}

fn summary_of(broker: &Broker) -> serde_json::Value {
    get(broker, "/metrics/summary").parse().unwrap()
}

/// Each series, without the prefix of its name.
struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    fn of(broker: &Broker) -> Self {
        Self::parse(&get(broker, "/metrics"))
    }

    fn parse(text: &str) -> Self {
        let mut samples = BTreeMap::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let series = series.strip_prefix("ringwake_").unwrap().to_owned();
            let repeated = samples.insert(series, value.parse().unwrap());
            assert_eq!(repeated, None, "{line}");
        }
        Self(samples)
    }

    /// Of the series that begin like this, of which there must be some.
    #[track_caller]
    fn sum(&self, start: &str) -> f64 {
        let matching = self
            .0
            .iter()
            .filter(|(series, _)| series.starts_with(start));
        let sum = matching.map(|(_, value)| *value).reduce(|a, b| a + b);
        sum.unwrap_or_else(|| panic!("no {start} in {:#?}", self.0))
    }

    fn mentions(&self, text: &str) -> bool {
        self.0.keys().any(|series| series.contains(text))
    }

    fn stage(&self, part: &str, api: &str, stage: &str) -> f64 {
        self.sum(&format!(
            r#"request_stage_seconds_{part}{{api="{api}",stage="{stage}"}}"#
        ))
    }
}

/// Each record goes in a request of its own.
async fn produce(client: &Client, partition: i32, count: usize) {
    let producer = client.producer().build().unwrap();
    for _ in 0..count {
        let record = Record::new("orders").partition(partition).value("value");
        producer.send(record).await.unwrap().await.unwrap();
    }
}

async fn commit(client: &Client, group: &str, offsets: impl IntoIterator<Item = (i32, i64)>) {
    let offsets = offsets.into_iter();
    let offsets = Vec::from_iter(offsets.map(|(index, at)| GroupOffset::new("orders", index, at)));
    let admin = client.admin();
    admin.alter_group_offsets(group, &offsets).await.unwrap();
}

#[tokio::test]
async fn a_node_counts_what_it_is_given_and_asked_for() {
    let broker = Broker::start_with(&[ONE_COORDINATOR]);
    assert_eq!(summary_of(&broker)["connections"], 0);
    let idle = Scrape::of(&broker);
    assert_eq!(idle.sum("ready"), 1.0);
    assert_eq!(idle.sum("controller_active"), 1.0);
    assert_eq!(idle.sum("memory_limit_bytes"), f64::from(256 << 20));
    assert_eq!(idle.stage("count", "Produce", "disk"), 0.0);

    // More partitions than one page of logs or of offsets.
    let client = broker.client().await;
    let topic = NewTopic::new("orders").partitions(600);
    client.admin().create_topic(topic).await.unwrap();
    produce(&client, 0, 5).await;
    produce(&client, 599, 2).await;
    let mut consumer = client.consumer().build().unwrap();
    (consumer.assign("orders", [0], Position::Earliest).await).unwrap();
    for _ in 0..5 {
        consumer.recv().await.unwrap();
    }
    let offsets = (0..600).map(|index| (index, i64::from(index == 0)));
    commit(&client, "a \"b\"\n\\", offsets).await;

    let busy = Scrape::of(&broker);
    let bytes = busy.sum(r#"topic_size_bytes{topic="orders"}"#);
    let first_bytes = busy.sum(r#"partition_size_bytes{topic="orders",partition="0"}"#);
    for (series, expected) in [
        ("produced_records_total", 7.0),
        ("produced_bytes_total", bytes),
        ("fetched_records_total", 5.0),
        ("fetched_bytes_total", first_bytes),
        (r#"topic_produced_bytes_total{topic="orders"}"#, bytes),
        (r#"topic_fetched_records_total{topic="orders"}"#, 5.0),
        (r#"partition_high_watermark{topic="orders""#, 7.0),
        (r#"request_duration_seconds_count{api="Produce"}"#, 7.0),
        (r#"request_duration_seconds_count{api="CreateTopics"}"#, 1.0),
        (r#"group_lag{group="a \"b\"\n\\",topic="orders"}"#, 6.0),
        ("group_partition_lag", 6.0),
        ("group_unmeasured_partitions", 0.0),
        ("leader_partitions", 601.0),
        ("shard_replicas", 601.0),
        ("metrics_omitted", 0.0),
    ] {
        assert_eq!(busy.sum(series), expected, "{series}");
    }
    for stage in ["queue", "disk", "replication"] {
        assert_eq!(busy.stage("count", "Produce", stage), 7.0, "{stage}");
    }
    let whole = busy.sum(r#"request_duration_seconds_sum{api="Produce"}"#);
    assert!(busy.stage("sum", "Produce", "queue") + busy.stage("sum", "Produce", "disk") <= whole);
    assert!(busy.sum("disk_written_bytes_total") >= bytes);
    assert!(busy.sum("shard_busy_seconds_total") > idle.sum("shard_busy_seconds_total"));
    assert!(busy.sum("shard_connections") >= 1.0);

    let summary = summary_of(&broker);
    assert_eq!(summary["produced_records"], 7);
    assert_eq!(summary["fetched_bytes"], first_bytes as u64);
    assert_eq!(summary["shard_busy_seconds"].as_array().unwrap().len(), 2);
    let [bounds, counts] = ["le_seconds", "produce"].map(|it| summary["latency"][it].as_array());
    let counts = counts.unwrap().iter().map(|it| it.as_u64().unwrap());
    assert_eq!((counts.len(), counts.sum()), (bounds.unwrap().len() + 1, 7));

    let topics = Scrape::parse(&get(&broker, "/metrics?detail=topics"));
    assert!(topics.mentions("group_lag") && !topics.mentions("partition="));
    assert!(!Scrape::parse(&get(&broker, "/metrics?detail=node")).mentions("orders"));
    for (query, hint) in [("detail=all", "partitions"), ("details=node", "`detail`")] {
        let path = format!("/metrics?{query}");
        Caller::of(&broker).get(&path).await.expect(400, hint);
    }

    consumer
        .assign("orders", [1], Position::Offset(9))
        .await
        .unwrap();
    let beyond = r#"request_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE"}"#;
    let erring = async {
        while !Scrape::of(&broker).mentions(beyond) {
            drop(tokio::time::timeout(Duration::from_millis(50), consumer.recv()).await);
        }
    };
    soon(erring).await;

    assert_eq!(busy.sum("throttled_requests_total"), 0.0);
    let everyone = QuotaEntity::for_user(QuotaName::Default);
    let admin = client.admin();
    (admin
        .set_quota(&everyone, QuotaKind::ProducerByteRate, 100_000.0)
        .await)
        .unwrap();
    let producer = client.producer().build().unwrap();
    let large = Record::new("orders").value(&[0; 900_000][..]);
    producer.send(large).await.unwrap().await.unwrap();
    let throttled = Scrape::of(&broker);
    assert!(throttled.sum("throttled_requests_total") >= 1.0);

    admin.delete_topic("orders").await.unwrap();
    let after = Scrape::of(&broker);
    assert!(!after.mentions("orders"));
    assert_eq!(after.sum("produced_records_total"), 8.0);
}

#[tokio::test]
async fn lag_is_measured_across_nodes_and_is_unknown_without_a_leader() {
    let mut trio = Trio::stopped();
    IDS.iter()
        .for_each(|&id| trio[id].flags.push(ONE_COORDINATOR.into()));
    trio.heal();
    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    let topic = NewTopic::new("orders").partitions(3).replication_factor(1);
    client.admin().create_topic(topic).await.unwrap();
    for index in 0..3 {
        produce(&client, index, 3).await;
    }
    commit(&client, "billing", [(0, 1), (1, 1), (2, 1)]).await;
    trio.heal();

    let coordinators = IDS
        .into_iter()
        .filter(|&id| Scrape::of(&trio[id]).mentions("billing"));
    let [coordinator] = coordinators.collect::<Vec<_>>()[..] else {
        panic!("one node reports a group");
    };
    let once = |trio: &Trio, series: &str, value: f64| {
        let scrape = || Some(Scrape::of(&trio[coordinator]));
        eventually(series, || scrape().filter(|it| it.sum(series) == value))
    };
    let whole = once(&trio, "group_unmeasured_partitions", 0.0);
    assert_eq!(whole.sum("group_lag"), 6.0);
    assert_eq!(whole.sum("under_replicated_partitions"), 0.0);
    assert!(whole.sum("replicated_bytes_total") > 0.0);

    assert!(trio[all_but(coordinator)[0]].stop().success());
    once(&trio, "cluster_offline_partitions", 1.0);
    once(&trio, "under_replicated_partitions", 1.0);
    let short = once(&trio, "group_unmeasured_partitions", 1.0);
    assert_eq!(short.sum("group_lag"), 4.0);
}

#[tokio::test]
async fn only_those_who_may_describe_the_cluster_see_names() {
    let broker = Broker::stopped(&[ONE_COORDINATOR]).with_sasl().started();
    let root = Client::builder(broker.address());
    let root = root.sasl(Sasl::scram_sha_256(SUPERUSER, SUPERUSER_PASSWORD));
    let root = root.connect().await.unwrap();
    let admin = root.admin();
    admin.create_topic(NewTopic::new("orders")).await.unwrap();
    admin.set_password("ann", "secret").await.unwrap();
    commit(&root, "billing", [(0, 0)]).await;

    let as_ann = |password| {
        Caller::of(&broker)
            .login("ann", password)
            .get_blocking("/metrics")
    };
    let names = |text: &str| ["ringwake_ready", "orders", "billing"].map(|it| text.contains(it));
    assert_eq!(names(&get(&broker, "/metrics")), [true, false, false]);
    assert_eq!(names(&as_ann("secret").text), [true, false, false]);
    let acl = Acl::allow(
        "User:ann",
        AclOperation::Describe,
        ResourceType::Cluster,
        "kafka-cluster",
    );
    admin.create_acls([acl]).await.unwrap();
    assert_eq!(names(&as_ann("secret").text), [true, true, true]);
    assert_eq!(as_ann("guess").status, 401);
    let refusals = || Scrape::of(&broker).sum("refused_logins_total");
    assert_eq!(refusals(), 1.0);
    assert!(get(&broker, "/metrics/summary").contains("produced_bytes"));

    let guesser = Client::builder(broker.address()).sasl(Sasl::scram_sha_256("ann", "guess"));
    assert!(guesser.connect().await.is_err());
    eventually("the refusal to count", || (refusals() >= 2.0).then_some(()));
}
