//! The limits of a fetch, its epochs, and what ends its wait.

use std::net::Shutdown;

use ringwake::internals::protocol::LeaderEpoch;
use ringwake::internals::protocol::messages::metadata::MetadataRequest;

use super::*;
use crate::harness::eventually;

#[test]
fn the_limit_is_spent_in_request_order_across_shards_and_only_the_first_batch_may_exceed_it() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 3);
    for partition in [0, 0, 1, 1, 2, 2] {
        assert_eq!(
            socket.produce(partition, batch(&[0], 10_000)),
            ErrorCode::NONE
        );
    }
    let mut counts = |order: &[i32], max_bytes, partition_max_bytes| {
        let mut request = FetchRequest {
            max_bytes,
            ..fetch_request(order)
        };
        request.topics[0]
            .partitions
            .iter_mut()
            .for_each(|it| it.partition_max_bytes = partition_max_bytes);
        socket
            .fetch(&request)
            .iter()
            .map(batch_count)
            .collect::<Vec<_>>()
    };
    assert_eq!(counts(&[1, 0, 2], 35_000, i32::MAX), [2, 1, 0]);
    assert_eq!(counts(&[2, 1, 0], 1, i32::MAX), [1, 0, 0]);
    assert_eq!(counts(&[0, 1, 2], i32::MAX, 15_000), [1, 1, 1]);
    assert_eq!(counts(&[0, 1, 2], i32::MAX, 1), [1, 0, 0]);
}

#[test]
fn a_fetch_from_another_epoch_is_fenced_and_told_the_current_one() {
    let mut broker = Broker::start();
    Socket::with_topic(&broker, 1).produce(0, batch(&[0], 1));
    broker.restart();
    let fetch_in = |epoch| {
        let mut request = fetch_request(&[0]);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        Socket::to(&broker).fetch(&request).remove(0)
    };
    let fenced = fetch_in(LeaderEpoch(0));
    let current = fenced.current_leader.leader_epoch;
    assert_eq!(fenced.error_code, ErrorCode::FENCED_LEADER_EPOCH);
    assert_eq!(batch_count(&fetch_in(current)), 1);
    assert_eq!(
        fetch_in(LeaderEpoch(current.0 + 1)).error_code,
        ErrorCode::UNKNOWN_LEADER_EPOCH
    );
}

#[test]
fn deleting_a_topic_ends_the_fetches_that_wait_on_it_and_removes_its_files() {
    let broker = Broker::start();
    let mut waiting = Socket::with_topic(&broker, 2);
    waiting.produce(1, batch(&[0], 200_000));
    waiting.send(
        BY_NAME,
        &FetchRequest {
            max_wait_ms: 600_000,
            min_bytes: 1,
            ..fetch_request(&[0])
        },
    );
    Socket::to(&broker).delete_topic();
    assert!(
        waiting.receive::<FetchRequest>(BY_NAME).responses[0].partitions[0]
            .error_code
            .is_error()
    );
    let topics = broker.data_directory().join("topics");
    eventually("its files to go", || {
        topics.read_dir().unwrap().next().is_none().then_some(())
    });
}

#[test]
fn what_a_client_sent_before_it_hung_up_is_still_appended() {
    let broker = Broker::start();
    let mut reader = Socket::with_topic(&broker, 1);
    let mut leaving = Socket::to(&broker);
    leaving.send(9, &MetadataRequest::default());
    leaving.send(
        BY_NAME,
        &ProduceRequest {
            acks: 0,
            ..produce_request(0, batch(&[0], 1))
        },
    );
    leaving.0.shutdown(Shutdown::Write).unwrap();
    let request = FetchRequest {
        max_wait_ms: 50_000,
        min_bytes: 1,
        ..fetch_request(&[0])
    };
    assert_eq!(batch_count(&reader.fetch(&request)[0]), 1);
}
