//! Nodes leave and come back: stopped, far behind, or with an empty disk.

use std::fs;

use ringwake::internals::protocol::ErrorCode;
use rustix::process::Signal;

use super::trio::{IDS, Trio, all_but};
use super::*;
use crate::harness::eventually;

/// Two replicas, of which `needed` must have a record. With one, the other leads when one is killed.
async fn create_mirrored_topic(trio: &mut Trio, needed: u8) -> [i32; 2] {
    let topic = NewTopic::new(TOPIC)
        .replication_factor(2)
        .config("min.insync.replicas", needed.to_string());
    create_topic(&trio.bootstrap(), topic.config("segment.bytes", "1048576")).await;
    trio.heal();
    trio.replicas().try_into().unwrap()
}

#[tokio::test]
async fn a_node_that_returns_with_an_empty_disk_is_refilled_and_then_leads_and_votes() {
    let mut trio = Trio::start();
    let bootstrap = trio.bootstrap();
    let [emptied, other] = create_mirrored_topic(&mut trio, 1).await;
    write_numbers(&bootstrap, 0, 0..5000).await;

    trio[emptied].kill();
    fs::remove_dir_all(trio[emptied].data_directory()).unwrap();
    write_numbers(&bootstrap, 0, 5000..6000).await;
    trio.heal();

    // Electing it takes a majority, which it must be half of.
    trio[other].kill();
    write_numbers(&bootstrap, 0, 6000..6100).await;
    assert_eq!(trio.partition(emptied).leader_id.0, emptied);
    expect_numbers(&bootstrap, 0, 0..6100).await;
}

#[tokio::test]
async fn a_node_with_an_empty_disk_does_not_lead_while_the_only_copy_is_away() {
    let mut trio = Trio::start();
    let bootstrap = trio.bootstrap();
    // Were one enough, the other could not prove that it has everything if it left the ISR first.
    let [emptied, other] = create_mirrored_topic(&mut trio, 2).await;
    write_numbers(&bootstrap, 0, 0..100).await;

    trio[emptied].kill();
    fs::remove_dir_all(trio[emptied].data_directory()).unwrap();
    trio[other].kill();
    let earlier_runs = trio[emptied].log().len();
    trio[emptied].spawn();
    eventually("the emptied node to wait", || {
        let latest_run = trio[emptied].log().split_off(earlier_runs);
        latest_run.contains("waiting to join").then_some(())
    });
    assert_eq!(trio[emptied].stdout(), "");

    trio.heal();
    assert_eq!(trio.replicas()[0], other);
    expect_numbers(&bootstrap, 0, 0..100).await;
}

#[tokio::test]
async fn a_follower_that_has_fallen_behind_the_logs_start_begins_again_from_there() {
    let mut trio = Trio::start();
    let bootstrap = trio.bootstrap();
    let [leader, follower] = create_mirrored_topic(&mut trio, 1).await;
    write_numbers(&bootstrap, 0, 0..100).await;

    trio[follower].kill();
    write_numbers(&bootstrap, 0, 100..5000).await;
    let admin = trio[leader].client().await.admin();
    assert_eq!(
        admin.delete_records(TOPIC, [(0, 4001)]).await.unwrap(),
        [4001]
    );
    trio.heal();

    trio[leader].kill();
    write_numbers(&bootstrap, 0, 5000..5100).await;
    expect_numbers(&bootstrap, 0, 4001..5100).await;
}

#[tokio::test]
async fn stopping_each_leader_in_turn_loses_no_record_written_with_acks_1() {
    let mut trio = Trio::start();
    create_topic(&trio.bootstrap(), NewTopic::new(TOPIC)).await;
    let mut acknowledged = Vec::new();
    let mut numbers = 0..;
    for _ in IDS {
        trio.heal();
        let leader = trio.replicas()[0];
        let address = trio[leader].address();
        let mut write = || {
            let number = numbers.next()?;
            let response = wire::produce(&address, number)?;
            let result = &response.responses[0].partition_responses[0];
            (result.error_code == ErrorCode::NONE)
                .then(|| acknowledged.push((result.base_offset.0, number)))
        };
        eventually("the leader to take writes", &mut write);

        // The followers are behind when the signal comes, and writes go on until one is refused.
        all_but(leader).iter().for_each(|id| trio[*id].freeze());
        (0..10).for_each(|_| write().expect("an acknowledgement"));
        trio[leader].signal(Signal::TERM);
        all_but(leader).iter().for_each(|id| trio[*id].thaw());
        while write().is_some() {}
        assert!(trio[leader].wait().success());
    }

    let client = Client::connect(&trio.bootstrap()).await.unwrap();
    let mut consumer = client.consumer().build().unwrap();
    consumer
        .assign_topic(TOPIC, Position::Earliest)
        .await
        .unwrap();
    for (offset, number) in acknowledged {
        let mut record = soon(consumer.recv()).await.unwrap();
        // A write that went unanswered may be there too.
        while record.offset() < offset {
            record = soon(consumer.recv()).await.unwrap();
        }
        assert_eq!(
            record.value(),
            Some(value_of(number).as_bytes()),
            "offset {offset}"
        );
    }
}
