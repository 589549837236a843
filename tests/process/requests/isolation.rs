//! What readers are shown and told of a partition's transactions.

use ringwake::internals::protocol::ProducerId;
use ringwake::internals::protocol::messages::describe_producers::*;
use ringwake::internals::protocol::messages::end_txn::EndTxnRequest;
use ringwake::internals::protocol::messages::find_coordinator::FindCoordinatorRequest;
use ringwake::internals::protocol::messages::init_producer_id::InitProducerIdRequest;
use ringwake::internals::protocol::messages::list_offsets::*;

use super::*;
use crate::harness::eventually;

const ID: &str = "writer";
const READ_COMMITTED: i8 = 1;

/// Writes one record at this time in a new transaction, and returns the request that aborts it.
fn begin(socket: &mut Socket, timestamp: i64) -> EndTxnRequest {
    let find = FindCoordinatorRequest {
        key: ID.into(),
        key_type: 1,
        ..Default::default()
    };
    let init = InitProducerIdRequest {
        transactional_id: Some(ID.into()),
        transaction_timeout_ms: 600_000,
        ..Default::default()
    };
    let granted = eventually("a producer id", || {
        socket.ask(3, &find);
        Some(socket.ask(4, &init)).filter(|it| it.error_code == ErrorCode::NONE)
    });
    let mut first = Batch::split_from(&mut batch(&[timestamp], 5000))
        .unwrap()
        .unwrap();
    first.set_producer(granted.producer_id, granted.producer_epoch, 0);
    first.set_transactional();
    let request = ProduceRequest {
        transactional_id: Some(ID.into()),
        ..produce_request(0, first.to_bytes())
    };
    let response = socket.ask(BY_NAME, &request);
    assert_eq!(
        response.responses[0].partition_responses[0].error_code,
        ErrorCode::NONE
    );
    EndTxnRequest {
        transactional_id: ID.into(),
        producer_id: granted.producer_id,
        producer_epoch: granted.producer_epoch,
        committed: false,
    }
}

fn committed_fetch() -> FetchRequest {
    FetchRequest {
        isolation_level: READ_COMMITTED,
        ..fetch_request(&[0])
    }
}

fn aborted(data: &PartitionData) -> Option<Vec<(ProducerId, i64)>> {
    let listed = data.aborted_transactions.as_ref()?.iter();
    Some(
        listed
            .map(|it| (it.producer_id, it.first_offset.0))
            .collect(),
    )
}

#[test]
fn an_open_transaction_hides_what_follows_it_from_fetches_and_lookups_and_is_described() {
    let broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    socket.produce(0, batch(&[10], 1));
    let open = begin(&mut socket, 20);
    socket.produce(0, batch(&[30], 1));

    let seen = [committed_fetch(), fetch_request(&[0])].map(|request| {
        let data = socket.fetch(&request).remove(0);
        (
            batch_count(&data),
            data.last_stable_offset.0,
            aborted(&data),
        )
    });
    assert_eq!(seen, [(1, 1, Some(vec![])), (3, 1, None)]);

    let mut list = |isolation_level, timestamp| {
        let partitions = vec![ListOffsetsPartition {
            timestamp,
            ..Default::default()
        }];
        let request = ListOffsetsRequest {
            isolation_level,
            topics: vec![ListOffsetsTopic {
                name: TOPIC.into(),
                partitions,
            }],
            ..Default::default()
        };
        socket.ask(7, &request).topics[0].partitions[0].offset.0
    };
    let times = [LATEST_TIMESTAMP, MAX_TIMESTAMP, 10, 11];
    assert_eq!(times.map(|time| list(READ_COMMITTED, time)), [1, 0, 0, -1]);
    assert_eq!(times.map(|time| list(0, time)), [3, 2, 0, 1]);

    let topics = vec![TopicRequest {
        name: TOPIC.into(),
        partition_indexes: vec![0, 1],
    }];
    let described = socket
        .ask(0, &DescribeProducersRequest { topics })
        .topics
        .remove(0);
    let expected = ProducerState {
        producer_id: open.producer_id,
        producer_epoch: open.producer_epoch.into(),
        last_sequence: 0,
        last_timestamp: 20,
        coordinator_epoch: -1,
        current_txn_start_offset: Offset(1),
    };
    assert_eq!(described.partitions[0].active_producers, [expected]);
    assert_eq!(
        described.partitions[1].error_code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
    );
}

#[test]
fn a_marker_wakes_a_fetch_for_all_that_it_releases_and_the_abort_outlasts_a_crash() {
    let mut broker = Broker::start();
    let mut socket = Socket::with_topic(&broker, 1);
    let abort = begin(&mut socket, 0);
    let mut reader = Socket::to(&broker);
    let patient = FetchRequest {
        min_bytes: 5000,
        max_wait_ms: 600_000,
        ..committed_fetch()
    };
    reader.send(BY_NAME, &patient);
    assert_eq!(socket.ask(3, &abort).error_code, ErrorCode::NONE);
    let woken = reader
        .receive::<FetchRequest>(BY_NAME)
        .responses
        .remove(0)
        .partitions;
    broker.restart();
    for data in [&woken[0], &Socket::to(&broker).fetch(&patient)[0]] {
        assert_eq!((batch_count(data), data.last_stable_offset.0), (2, 2));
        assert_eq!(aborted(data), Some(vec![(abort.producer_id, 0)]));
    }
}
