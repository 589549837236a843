//! A single node with data becomes a cluster by `--join`.

use std::fs;
use std::time::Duration;

use ringwake::client::{Admin, ClusterStatus, ConfigChange, ConfigResource, GroupOffset};

use super::*;
use crate::harness::{Broker, Port, eventually, ringwake};
use crate::start::site::{Site, assert_refused};

pub(super) struct Node {
    pub broker: Broker,
    pub peer_port: Port,
}

impl Node {
    /// It is not started.
    pub fn new() -> Self {
        let mut broker = Broker::stopped(&[]);
        broker.shards = 1;
        let peer_port = Port::claim();
        Self { broker, peer_port }
    }

    /// Starts it with no other word of its cluster than `flags`.
    pub fn spawn(&mut self, flags: &[&str]) {
        self.broker.flags = vec![
            format!("--peer-listen={}", self.peer_port.address()),
            "--set=log.journal.bytes=4194304".to_owned(),
            // Tests run side by side, and a node that is starved of CPU must not look dead.
            "--set=broker.session.timeout.ms=10000".to_owned(),
        ];
        self.broker
            .flags
            .extend(flags.iter().map(|it| it.to_string()));
        self.broker.spawn();
    }

    pub fn start(&mut self, flags: &[&str]) {
        self.spawn(flags);
        self.broker.wait_until_serving();
    }

    pub fn join_flag(&self) -> String {
        format!("--join={}", self.peer_port.address())
    }

    /// Waits until it sees exactly these nodes active.
    pub fn expect_nodes(&self, ids: &[i32]) {
        eventually("the nodes to be active", || {
            let brokers = wire::metadata(&self.broker).brokers;
            let mut active: Vec<_> = brokers.iter().map(|it| it.node_id.0).collect();
            active.sort_unstable();
            (active == ids).then_some(())
        });
    }

    pub async fn expect_voters(&self, count: usize) {
        let admin = self.broker.client().await.admin();
        soon(async { while admin.describe_quorum().await.unwrap().voters.len() != count {} }).await;
    }
}

#[tokio::test]
async fn a_running_node_is_joined_and_restarts_need_neither_flags_nor_old_addresses_nor_a_log() {
    let [mut first, mut second, mut third] = [(); 3].map(|()| Node::new());
    first.start(&[]);
    create_topic(&first.broker.address(), NewTopic::new(TOPIC)).await;
    write_numbers(&first.broker.address(), 0, 0..100).await;

    // Both at once, and one through the other.
    third.spawn(&[&second.join_flag()]);
    second.start(&[&first.join_flag()]);
    third.broker.wait_until_serving();
    third.expect_nodes(&[1, 2, 3]);
    third.expect_voters(3).await;
    create_topic(&third.broker.address(), NewTopic::new("wide")).await;

    for node in [&mut first, &mut second, &mut third] {
        node.broker.kill();
    }
    third.peer_port = Port::claim();
    for node in [&mut first, &mut second, &mut third] {
        node.spawn(&[]);
    }
    for node in [&mut first, &mut second, &mut third] {
        node.broker.wait_until_serving();
        node.expect_nodes(&[1, 2, 3]);
    }

    first.broker.kill();
    fs::write(
        first.broker.data_directory().join("controller/log"),
        [7; 8192],
    )
    .unwrap();
    first.spawn(&[]);
    assert_eq!(first.broker.wait().code(), Some(1));
    assert!(first.broker.log().contains("start with --join"));
    first.start(&[&third.join_flag()]);
    second.broker.kill();
    create_topic(
        &third.broker.address(),
        NewTopic::new("late").replication_factor(1),
    )
    .await;
    expect_numbers(&first.broker.address(), 0, 0..100).await;
}

#[tokio::test]
async fn the_only_voter_is_decommissioned_exits_and_is_refused_from_then_on() {
    let [mut first, mut second] = [(); 2].map(|()| Node::new());
    first.start(&[]);
    create_topic(&first.broker.address(), NewTopic::new(TOPIC)).await;
    write_numbers(&first.broker.address(), 0, 0..100).await;
    second.start(&[&first.join_flag()]);

    let mut decommission = ringwake();
    decommission.args(["cluster", "decommission", "1", "--no-wait"]);
    let output = decommission
        .args(["--bootstrap", &second.broker.address()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(first.broker.wait().success());
    assert!(first.broker.log().contains("this node has been removed"));
    first.spawn(&[&second.join_flag()]);
    assert_eq!(first.broker.wait().code(), Some(1));
    assert!(first.broker.log().contains("was removed from its cluster"));

    second.start(&[&first.join_flag()]);
    write_numbers(&second.broker.address(), 0, 100..200).await;
    expect_numbers(&second.broker.address(), 0, 0..200).await;
}

const EAGER_BALANCER: &str = "--set=balancer.interval.ms=100";

async fn await_status(admin: &Admin, holds: impl Fn(&ClusterStatus) -> bool) -> ClusterStatus {
    soon(async {
        loop {
            match admin.cluster_status_without_drives().await {
                Ok(status) if holds(&status) => return status,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_groups_offsets_and_an_open_transaction_outlive_the_single_node_they_began_on() {
    let [mut first, mut second] = [(); 2].map(|()| Node::new());
    first.start(&[
        EAGER_BALANCER,
        "--set=offsets.topic.num.partitions=2",
        "--set=transaction.state.log.num.partitions=2",
    ]);
    create_topic(&first.broker.address(), NewTopic::new(TOPIC)).await;
    write_numbers(&first.broker.address(), 0, 0..100).await;
    let client = first.broker.client().await;
    let (admin, offsets) = (client.admin(), [GroupOffset::new(TOPIC, 0, 42)]);
    admin
        .alter_group_offsets("billing", &offsets)
        .await
        .unwrap();
    let producer = client.producer().transactional("teller").start();
    let mut producer = producer.await.unwrap();
    let transaction = producer.begin().await.unwrap();
    let values = [100, 101].map(value_of);
    let record = |at: usize| Record::new(TOPIC).partition(0).value(&values[at]);
    soon(transaction.send(record(0)).await.unwrap())
        .await
        .unwrap();

    second.start(&[&first.join_flag(), EAGER_BALANCER]);
    await_status(&admin, |it| it.nodes.len() == 2).await;
    admin.decommission(1).await.unwrap();
    assert!(first.broker.wait().success());

    transaction.send(record(1)).await.unwrap();
    soon(transaction.commit()).await.unwrap();
    let stored = admin.list_group_offsets("billing").await.unwrap();
    assert_eq!(Vec::from_iter(stored.iter().map(|it| it.offset)), [42]);
    expect_numbers(&second.broker.address(), 0, 0..102).await;
}

#[tokio::test]
async fn a_decommission_goes_on_when_the_controller_dies_in_the_middle_of_its_moves() {
    const PARTITIONS: i32 = 3;
    const LIMIT: &str = "replica.move.bytes.per.second";
    let mut nodes = [(); 3].map(|()| Node::new());
    let flags = [EAGER_BALANCER, "--set=balancer.enable=false"];
    nodes[0].start(&flags);
    let join = nodes[0].join_flag();
    for node in &mut nodes[1..] {
        node.start(&[&join, flags[0], flags[1]]);
    }
    nodes[0].expect_nodes(&[1, 2, 3]);
    nodes[0].expect_voters(3).await;
    let address = nodes[1].broker.address();
    let topic = NewTopic::new(TOPIC).partitions(PARTITIONS);
    create_topic(&address, topic.replication_factor(2)).await;
    for partition in 0..PARTITIONS {
        write_numbers(&address, partition, 0..3000).await;
    }
    let admin = nodes[1].broker.client().await.admin();
    let crawl = [ConfigChange::set(LIMIT, "1000")];
    (admin.alter_configs(ConfigResource::Cluster, crawl).await).unwrap();
    admin.decommission(3).await.unwrap();
    let is_under_way = |it: &ClusterStatus| {
        it.moving_partitions > 0 && it.controller.is_some_and(|controller| controller != 3)
    };
    let old = await_status(&admin, is_under_way).await.controller;

    // The leaving node's vote makes the majority.
    let victim = &mut nodes[old.unwrap() as usize - 1];
    victim.broker.kill();
    await_status(&admin, |it| is_under_way(it) && it.controller != old).await;
    victim.start(&flags);
    let no_limit = [ConfigChange::reset(LIMIT)];
    (admin.alter_configs(ConfigResource::Cluster, no_limit).await).unwrap();
    assert!(nodes[2].broker.wait().success());
    await_status(&admin, |it| it.nodes.len() == 2 && it.is_healthy()).await;
    for partition in 0..PARTITIONS {
        expect_numbers(&address, partition, 0..3000).await;
    }
}

#[test]
fn a_client_port_a_running_nodes_id_and_another_clusters_directory_are_refused() {
    let [mut node, mut other] = [(); 2].map(|()| Node::new());
    node.start(&[]);
    let site = Site::new();
    let at_client_port = format!("--join={}", node.broker.address());
    let remedy = format!("use --join {}", node.peer_port.address());
    assert_refused(
        &mut site.start(&[&at_client_port]),
        1,
        "port for clients",
        &remedy,
    );
    let mut twin = site.start(&[&node.join_flag(), "--node-id=1", "--log-level=warn"]);
    assert_refused(&mut twin, 1, "node 1 is already running", "no --node-id");
    assert!(!site.path("data").exists());

    other.start(&["--node-id=2"]);
    other.spawn(&[&node.join_flag()]);
    assert_eq!(other.broker.wait().code(), Some(1));
    assert!(other.broker.log().contains("has a cluster of its own"));
    node.expect_nodes(&[1]);
}
