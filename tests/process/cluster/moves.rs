//! A partition that moves between nodes while it is written and read.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use ringwake::client::{Admin, ConfigChange, ConfigResource};
use tokio::task::JoinHandle;

use super::trio::Trio;
use super::*;
use crate::harness::{Broker, eventually};

/// Far more than the limit below lets through while the test runs.
const BACKLOG: i64 = 3000;
/// Kafka's reassignment tool sets the first two, and later removes all three.
const THROTTLES: [&str; 3] = [
    "leader.replication.throttled.rate",
    "follower.replication.throttled.rate",
    "replica.alter.log.dirs.io.max.bytes.per.second",
];

/// Writes one number after another from the backlog's end, and reads each back.
struct Load {
    end: Arc<AtomicI64>,
    is_over: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Load {
    async fn start(client: &Client) -> Self {
        let producer = client.producer().build().unwrap();
        let mut consumer = client.consumer().build().unwrap();
        (consumer.assign(TOPIC, [0], Position::Latest).await).unwrap();
        let end = Arc::new(AtomicI64::new(BACKLOG));
        let is_over = Arc::new(AtomicBool::new(false));
        let (reached, must_stop) = (end.clone(), is_over.clone());
        let task = tokio::spawn(async move {
            while !must_stop.load(Relaxed) {
                let number = reached.load(Relaxed);
                let value = value_of(number);
                let record = Record::new(TOPIC).partition(0).value(&value);
                let delivery = soon(producer.send(record).await.unwrap()).await;
                assert_eq!(delivery.unwrap().offset, Some(number));
                assert_eq!(soon(consumer.recv()).await.unwrap().offset(), number);
                reached.store(number + 1, Relaxed);
            }
        });
        Self { end, is_over, task }
    }

    fn expect_progress(&self) {
        let goal = self.end.load(Relaxed) + 20;
        eventually("the load to go on", || {
            assert!(!self.task.is_finished(), "the load has failed");
            (self.end.load(Relaxed) >= goal).then_some(())
        });
    }

    async fn finish(self) -> i64 {
        self.is_over.store(true, Relaxed);
        self.task.await.unwrap();
        self.end.load(Relaxed)
    }
}

fn has_files(node: &Broker) -> bool {
    let mut topics = fs::read_dir(node.data_directory().join("topics")).unwrap();
    topics.any(|topic| topic.unwrap().path().join("0").exists())
}

fn await_files(node: &Broker, are_wanted: bool) {
    eventually("a replica's files to come or go", || {
        (has_files(node) == are_wanted).then_some(())
    });
}

fn await_replicas(trio: &Trio, nodes: &[i32]) {
    eventually(&format!("the partition to rest on {nodes:?}"), || {
        let partition = trio.partition(nodes[0]);
        let replicas = partition.replica_nodes.iter().map(|node| &node.0);
        (replicas.eq(nodes) && partition.isr_nodes.len() == nodes.len()).then_some(())
    });
}

async fn move_to(trio: &Trio, admin: &Admin, nodes: &[i32]) {
    admin.reassign(TOPIC, 0, nodes).await.unwrap();
    await_replicas(trio, nodes);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_move_under_load_keeps_to_its_limit_and_survives_the_death_of_either_end() {
    let mut trio = Trio::start();
    let bootstrap = trio.bootstrap();
    create_topic(&bootstrap, NewTopic::new(TOPIC).replication_factor(1)).await;
    let client = Client::connect(&bootstrap).await.unwrap();
    let admin = client.admin();
    move_to(&trio, &admin, &[1]).await;
    write_numbers(&bootstrap, 0, 0..BACKLOG).await;
    let load = Load::start(&client).await;
    move_to(&trio, &admin, &[1, 2]).await;

    // The limit holds the new replica back, and neither the old follower nor the clients.
    let node = ConfigResource::Broker(2);
    let limits = [0, 1].map(|place| ConfigChange::set(THROTTLES[place], "10000"));
    admin.alter_configs(node, limits).await.unwrap();
    admin.reassign(TOPIC, 0, &[3, 2]).await.unwrap();
    await_files(&trio[3], true);
    load.expect_progress();
    admin.cancel_reassignment(TOPIC, 0).await.unwrap();
    await_replicas(&trio, &[1, 2]);
    admin.reassign(TOPIC, 0, &[3, 2]).await.unwrap();
    load.expect_progress();

    trio[3].kill();
    load.expect_progress();
    trio[3].restart();
    trio[1].kill();
    load.expect_progress();
    assert_eq!(admin.list_reassignments().await.unwrap()[0].adding, [3]);
    let no_limits = THROTTLES.map(ConfigChange::reset);
    admin.alter_configs(node, no_limits).await.unwrap();
    await_replicas(&trio, &[3, 2]);

    // What left a node while it was down is gone once it has started.
    assert!(has_files(&trio[1]));
    trio[1].restart();
    assert!(!has_files(&trio[1]));

    // Node 3 gets its replica back while it is still discarding it, and is left as the only one.
    move_to(&trio, &admin, &[2]).await;
    move_to(&trio, &admin, &[3]).await;
    await_files(&trio[2], false);
    load.expect_progress();
    let end = load.finish().await;
    trio[3].restart();
    expect_numbers(&bootstrap, 0, 0..end).await;
}
