//! Bad requests, and requests for too much.

use bytes::Bytes;

use super::requests::*;
use super::*;
use crate::protocol::Str;
use crate::protocol::messages::init_producer_id::InitProducerIdRequest;
use crate::transaction::limits::{FEW_PARTITIONS, MAX_ID_BYTES, MAX_PARTITIONS, MAX_WAITING};

#[test]
fn a_bad_init_stores_nothing() {
    let mut host = Host::new();
    let (invalid, timeout) = (
        ErrorCode::INVALID_REQUEST,
        ErrorCode::INVALID_TRANSACTION_TIMEOUT,
    );
    let faults: [(fn(&mut InitProducerIdRequest), _); 6] = [
        (|it| it.transactional_id = Some("".into()), invalid),
        (
            |it| it.transactional_id = Some("x".repeat(MAX_ID_BYTES + 1).into()),
            invalid,
        ),
        (|it| it.producer_epoch = 3, invalid),
        (|it| it.producer_id = ProducerId(3), invalid),
        (|it| it.transaction_timeout_ms = 0, timeout),
        (|it| it.transaction_timeout_ms = 900_001, timeout),
    ];
    for (spoil, code) in faults {
        let mut init = host.init_of(ID, None, 4);
        if let Request::Init { request, .. } = &mut init {
            spoil(request);
        }
        assert_eq!(host.code(init), code);
    }
    assert_eq!(host.log, []);
}

#[test]
fn a_transaction_has_only_so_many_partitions() {
    let (mut host, who) = Host::in_transaction();
    host.create_topic("wide", MAX_PARTITIONS);
    let all: Vec<_> = (0..MAX_PARTITIONS as i32).collect();
    assert_eq!(
        host.code(add(who, "wide", &all, 3)),
        ErrorCode::POLICY_VIOLATION
    );
    assert_eq!(host.code(add(who, "wide", &all[1..], 3)), OK);
}

#[test]
fn while_memory_is_short_known_producers_still_run_small_transactions() {
    let (mut host, who) = Host::in_transaction();
    host.create_topic("wide", FEW_PARTITIONS);
    host.coordinator.set_crowded(true);
    let all: Vec<_> = (0..FEW_PARTITIONS as i32).collect();
    for growth in [host.init_of("new", None, 4), add(who, "wide", &all, 3)] {
        assert_eq!(host.code(growth), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
    assert_eq!(host.add(who, &[1, 2]), OK);
    host.end(who, COMMIT, 5).unwrap();
}

#[test]
fn only_so_many_requests_wait_and_none_keeps_its_frame() {
    let (mut host, who) = Host::in_transaction();
    host.end(who, COMMIT, 4).unwrap();
    let frame = Bytes::from([ID, TOPIC].concat());
    for _ in 0..MAX_WAITING {
        let mut waiting = add(who, TOPIC, &[0], 3);
        if let Request::AddPartitions { request, .. } = &mut waiting {
            request.transactional_id = Str::from_utf8(frame.slice(..ID.len())).unwrap();
            request.topics[0].name = Str::from_utf8(frame.slice(ID.len()..)).unwrap();
        }
        host.send(waiting);
    }
    assert!(frame.is_unique());
    assert_eq!(host.add(who, &[0]), ErrorCode::CONCURRENT_TRANSACTIONS);
    host.mark();
    let served = host.replies.values().filter(|it| codes(it) == [OK]);
    assert_eq!(served.count(), MAX_WAITING);
}
