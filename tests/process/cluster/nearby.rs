//! Consumers that name their rack (KIP-392).

use ringwake::internals::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchTopic, PartitionData,
};
use ringwake::internals::protocol::{ErrorCode, NodeId, Offset};

use super::trio::{IDS, Trio};
use super::*;
use crate::harness::{Broker, PATIENCE, eventually};

fn rack_of(node: i32) -> String {
    format!("rack-{node}")
}

/// Waits for a record for longer than the test would.
fn fetch(address: &str, version: i16, rack: i32, offset: i64) -> PartitionData {
    let partition = FetchPartition {
        fetch_offset: Offset(offset),
        partition_max_bytes: 1 << 20,
        ..Default::default()
    };
    let request = FetchRequest {
        max_wait_ms: 2 * PATIENCE.as_millis() as i32,
        min_bytes: 1,
        rack_id: rack_of(rack).into(),
        topics: vec![FetchTopic {
            topic: TOPIC.into(),
            partitions: vec![partition],
            ..Default::default()
        }],
        ..Default::default()
    };
    let mut response = wire::ask(address, version, &request).expect("an answer");
    response.responses.remove(0).partitions.remove(0)
}

fn refusal(node: &Broker, version: i16, offset: i64) -> ErrorCode {
    fetch(&node.address(), version, 0, offset).error_code
}

#[tokio::test]
async fn a_consumer_reads_the_follower_in_its_rack_for_as_long_as_that_lives() {
    let mut trio = Trio::stopped();
    for id in IDS {
        trio[id].flags.push(format!("--rack={}", rack_of(id)));
    }
    trio.heal();
    let bootstrap = trio.bootstrap();
    create_topic(&bootstrap, NewTopic::new(TOPIC).replication_factor(3)).await;
    write_numbers(&bootstrap, 0, 0..10).await;
    trio.heal();
    let (leader, near) = (trio.replicas()[0], trio.replicas()[1]);
    let (at_leader, at_follower) = (trio[leader].address(), trio[near].address());

    let referral = eventually("a referral", || {
        Some(fetch(&at_leader, 12, near, 0)).filter(|it| it.records.size() == 0)
    });
    assert_eq!(referral.preferred_read_replica, NodeId(near));
    let from_leader = fetch(&at_leader, 12, leader, 0);
    assert_eq!(from_leader.preferred_read_replica, NodeId::NONE);
    eventually("the follower to give the same answer", || {
        (fetch(&at_follower, 12, near, 0) == from_leader).then_some(())
    });
    let refusals = [(10, 0), (12, 11)].map(|(version, at)| refusal(&trio[near], version, at));
    let expected = [
        ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::OFFSET_OUT_OF_RANGE,
    ];
    assert_eq!(refusals, expected);

    let waiting = std::thread::spawn(move || fetch(&at_follower, 12, near, 10));
    write_numbers(&bootstrap, 0, 10..11).await;
    assert_eq!(waiting.join().unwrap().high_watermark, Offset(11));

    // The leader has no records for this rack, so they can only have come from the follower.
    let client = Client::connect(&bootstrap).await.unwrap();
    let mut consumer = client.consumer().rack(rack_of(near)).build().unwrap();
    (consumer.assign(TOPIC, [0], Position::Earliest).await).unwrap();
    for number in 0..20 {
        if number == 11 {
            trio[near].kill();
            write_numbers(&bootstrap, 0, 11..20).await;
        }
        let record = soon(consumer.recv()).await.unwrap();
        assert_eq!(record.value(), Some(value_of(number).as_bytes()));
    }
}
