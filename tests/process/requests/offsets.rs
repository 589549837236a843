//! Looking offsets up by time and by leader epoch.

use ringwake::internals::protocol::LeaderEpoch;
use ringwake::internals::protocol::messages::list_offsets::*;
use ringwake::internals::protocol::messages::offset_for_leader_epoch::*;

use super::*;

fn list(socket: &mut Socket, version: i16, timestamp: i64) -> ListOffsetsPartitionResponse {
    let partitions = vec![ListOffsetsPartition {
        timestamp,
        ..Default::default()
    }];
    let topics = vec![ListOffsetsTopic {
        name: TOPIC.into(),
        partitions,
    }];
    socket
        .ask(
            version,
            &ListOffsetsRequest {
                topics,
                ..Default::default()
            },
        )
        .topics
        .remove(0)
        .partitions
        .remove(0)
}

#[test]
fn each_special_timestamp_means_what_it_does_in_kafka_from_the_version_that_brought_it() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    socket.produce(0, batch(&[10, 30, 20], 1));
    let found = [-1, -2, -3, -4, -5, 15, 31].map(|timestamp| list(&mut socket, 10, timestamp));
    assert!(
        found
            .iter()
            .all(|found| found.error_code == ErrorCode::NONE)
    );
    let expected = [
        (3, -1),
        (0, -1),
        (1, 30),
        (0, -1),
        (-1, -1),
        (1, 30),
        (-1, -1),
    ];
    assert_eq!(
        found.map(|found| (found.offset.0, found.timestamp)),
        expected
    );
    for (version, timestamp) in [(6, -3), (7, -4), (8, -5), (10, -6)] {
        assert_eq!(
            list(&mut socket, version, timestamp).error_code,
            ErrorCode::UNSUPPORTED_VERSION
        );
    }
}

#[test]
fn an_epoch_ends_where_the_one_after_a_restart_begins() {
    let mut broker = Broker::start();
    Socket::with_topic(&broker, 1).produce(0, batch(&[0, 0], 1));
    broker.restart();
    let mut socket = Socket::to(&broker);
    socket.produce(0, batch(&[0], 1));
    let [first, current] = [-2, -1].map(|timestamp| list(&mut socket, 10, timestamp).leader_epoch);
    assert!(first < current);

    let ends = [first, current, LeaderEpoch(current.0 + 1)].map(|leader_epoch| {
        let partitions = vec![OffsetForLeaderPartition {
            leader_epoch,
            ..Default::default()
        }];
        let topics = vec![OffsetForLeaderTopic {
            topic: TOPIC.into(),
            partitions,
        }];
        let response = socket.ask(
            4,
            &OffsetForLeaderEpochRequest {
                topics,
                ..Default::default()
            },
        );
        let end = &response.topics[0].partitions[0];
        (end.leader_epoch, end.end_offset.0)
    });
    assert_eq!(ends, [(first, 2), (current, 3), (LeaderEpoch::NONE, -1)]);
}
