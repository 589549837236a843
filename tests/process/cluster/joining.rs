//! A single node with data becomes a cluster by `--join`.

use std::fs;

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
