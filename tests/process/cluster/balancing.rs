//! The balancer at work on running nodes.

use ringwake::client::NewTopic;

use super::trio::{IDS, Trio};
use super::{TOPIC, create_topic, expect_numbers, wire, write_numbers};
use crate::harness::eventually;

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_missed_a_topics_creation_gets_its_share_with_the_records() {
    const PARTITIONS: i32 = 6;
    let mut trio = Trio::stopped();
    for id in IDS {
        let flags = &mut trio[id].flags;
        flags.retain(|flag| !flag.starts_with("--set=balancer.enable"));
        flags.push("--set=balancer.interval.ms=100".into());
        flags.push("--set=balancer.max.moves=1".into());
    }
    trio.heal();
    trio[3].stop();
    eventually("node 3 to be gone", || {
        let is_gone = |id| wire::metadata(&trio[id]).brokers.len() == 2;
        (is_gone(1) && is_gone(2)).then_some(())
    });
    let topic = NewTopic::new(TOPIC).partitions(PARTITIONS);
    create_topic(&trio[1].address(), topic.replication_factor(2)).await;
    for partition in 0..PARTITIONS {
        write_numbers(&trio[1].address(), partition, 0..50).await;
    }

    trio.heal();
    eventually(
        "four replicas and two preferred leaders on each node",
        || {
            let partitions = wire::metadata(&trio[3]).topics.pop()?.partitions;
            let is_even = |id| {
                let positions = (partitions.iter())
                    .filter_map(|it| it.replica_nodes.iter().position(|node| node.0 == id));
                (
                    positions.clone().count(),
                    positions.filter(|&at| at == 0).count(),
                ) == (4, 2)
            };
            IDS.into_iter().all(is_even).then_some(())
        },
    );
    trio[1].stop();
    for partition in 0..PARTITIONS {
        expect_numbers(&trio[3].address(), partition, 0..50).await;
    }
}
