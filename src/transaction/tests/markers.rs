//! Partitions, clearances, and the way from a decision to its markers.

use super::requests::*;
use super::*;
use crate::protocol::batch::Marker;

#[test]
fn partitions_are_added_all_or_none() {
    let (mut host, who) = Host::in_transaction();
    let reply = host.ask(add(who, TOPIC, &[1, 3], 3));
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(codes(&reply), [ErrorCode::OPERATION_NOT_ATTEMPTED, unknown]);
    assert_eq!(host.code(add(who, "missing", &[0], 3)), unknown);
    host.create_topic("__transaction_state", 1);
    let code = host.code(add(who, "__transaction_state", &[0], 3));
    assert_eq!(code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    assert_eq!(host.describe().topics[0].partitions, [0]);
}

#[test]
fn a_group_brings_its_partition_of_the_offsets_topic() {
    let (mut host, who) = Host::in_transaction();
    let code = host.code(add_offsets(who, "hello", 3));
    assert_eq!(code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    host.create_topic(OFFSETS, 50);
    assert_eq!(host.code(add_offsets(who, "hello", 3)), OK);
    host.end(who, COMMIT, 4).unwrap();
    let expected = [host.partition(TOPIC, 0), host.partition(OFFSETS, 22)];
    assert_eq!(host.mark().partitions, expected);
}

#[test]
fn a_write_is_cleared_only_to_a_partition_of_the_open_transaction() {
    let (mut host, who) = Host::in_transaction();
    let reply = host.ask(host.enquiry(who, &[0, 1, 9], false));
    let (illegal, unknown) = (
        ErrorCode::INVALID_TXN_STATE,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    );
    assert_eq!(codes(&reply), [OK, illegal, unknown]);
    let reply = host.ask(host.enquiry(who, &[0, 1, 9], true));
    assert_eq!(codes(&reply), [OK, OK, unknown]);

    host.end(who, ABORT, 4).unwrap();
    assert_eq!(host.clear(who, 0, false), Err(illegal));
    let decided_ms = host.mark().marker.decided_ms;
    assert_eq!(host.clear(who, 0, false), Err(illegal));
    host.add(who, &[0]);
    assert_eq!(host.clear(who, 0, false).unwrap().after_ms, decided_ms);
}

#[test]
fn each_decision_is_later_than_the_last_even_if_the_clock_goes_back() {
    let (mut host, who) = Host::in_transaction();
    let start_ms = host.now.unix_ms;
    for step in 0..3 {
        host.end(who, COMMIT, 4).unwrap();
        assert_eq!(host.mark().marker.decided_ms, start_ms + step);
        host.add(who, &[0]);
        host.now.unix_ms -= 5000;
        host.fail_over();
    }
}

#[test]
fn markers_are_sent_until_they_are_written_and_a_successor_sends_the_same() {
    let (mut host, who) = Host::in_transaction();
    host.add(who, &[1, 2]);
    host.end(who, COMMIT, 5).unwrap();
    let first = host.mark_except(&[2]);
    for _ in 0..20 {
        assert_eq!(host.errands, []);
        host.pass(SECOND);
        let again = host.mark_except(&[2]);
        assert_eq!(
            (again.marker, &again.partitions[..]),
            (first.marker, &first.partitions[2..])
        );
    }
    host.fail_over();
    let expected = Marker {
        coordinator_epoch: host.epoch.0,
        ..first.marker
    };
    assert_eq!(host.mark().marker, expected);
    host.pass(SECOND);
    host.fail_over();
    assert_eq!(
        (host.state(), host.errands.len()),
        ("CompleteCommit".into(), 0)
    );
}

#[test]
fn a_deleted_topic_needs_no_marker_even_if_another_has_its_name() {
    let (mut host, who) = Host::in_transaction();
    host.end(who, COMMIT, 4).unwrap();
    host.mark_except(&[0]);
    host.delete_topic(TOPIC);
    host.create_topic(TOPIC, 1);
    host.pass(SECOND);
    assert_eq!(
        (host.state(), host.errands.len()),
        ("CompleteCommit".into(), 0)
    );
}

#[test]
fn the_next_transaction_waits_for_the_markers_but_only_for_a_second() {
    let (mut host, who) = Host::in_transaction();
    let who = host.end(who, COMMIT, 5).unwrap();
    let early = host.send(add(who, TOPIC, &[1], 3));
    host.pass(SECOND / 2);
    let late = host.send(host.enquiry(who, &[2], true));
    host.pass(SECOND / 2);
    assert_eq!(
        codes(&host.reply(early)),
        [ErrorCode::CONCURRENT_TRANSACTIONS]
    );
    assert!(host.replies.is_empty());
    host.mark();
    assert_eq!(codes(&host.reply(late)), [OK]);
    assert_eq!(host.describe().topics[0].partitions, [2]);
}

#[test]
fn a_busy_producer_costs_two_records_a_transaction() {
    let mut host = Host::new();
    let mut who = host.init(None).unwrap();
    for _ in 0..10 {
        for _ in 0..2 {
            host.clear(who, 0, true).unwrap();
        }
        who = host.end(who, COMMIT, 5).unwrap();
        host.mark();
    }
    assert_eq!(host.log.len(), 1 + 2 * 10);
}
