//! Who holds a transactional id: fencing, new epochs, timeouts and expiry.

use super::requests::*;
use super::*;

const FENCED: ErrorCode = ErrorCode::PRODUCER_FENCED;
const ILLEGAL: ErrorCode = ErrorCode::INVALID_TXN_STATE;

/// With a transaction open in the last epoch that a client is given.
fn exhausted() -> (Host, Who) {
    let (mut host, who) = Host::in_transaction();
    let producer = host.coordinator.producers.get_mut(ID).unwrap();
    producer.identity.epoch = i16::MAX - 1;
    (host, (who.0, i16::MAX - 1))
}

#[test]
fn a_successor_gets_its_epoch_once_the_open_transaction_is_aborted() {
    let (mut host, zombie) = Host::in_transaction();
    let request = host.init_of(ID, None, 4);
    let successor = host.send(request);
    assert!(host.replies.is_empty());
    let marker = host.mark().marker;
    assert_eq!((marker.is_commit, marker.producer_epoch), (ABORT, 1));
    assert_eq!(issued(host.reply(successor)), Ok((zombie.0, 2)));
    assert_eq!(host.state(), "Empty");
}

#[test]
fn a_fenced_producer_gets_the_code_of_its_version_and_changes_nothing() {
    let mut host = Host::new();
    host.create_topic(OFFSETS, 1);
    let zombie = host.init(None).unwrap();
    let successor = host.init(None).unwrap();
    host.add(successor, &[0]);
    let written = host.log.len();
    for (is_recent, code) in [(0, ErrorCode::INVALID_PRODUCER_EPOCH), (1, FENCED)] {
        for request in [
            host.init_of(ID, Some(zombie), 3 + is_recent),
            add(zombie, TOPIC, &[1], 1 + is_recent),
            add_offsets(zombie, "group", 1 + is_recent),
            host.end_of(zombie, ABORT, 1 + 4 * is_recent),
        ] {
            assert_eq!(host.code(request), code);
        }
    }
    for may_add in [false, true] {
        let verdict = host.clear(zombie, 0, may_add);
        assert_eq!(verdict, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    }
    let stranger = (ProducerId(999), 1);
    assert_eq!(
        host.add(stranger, &[1]),
        ErrorCode::INVALID_PRODUCER_ID_MAPPING
    );
    assert_eq!(host.init(Some(stranger)), Err(FENCED));
    assert_eq!((host.log.len(), host.errands.len()), (written, 0));
}

#[test]
fn a_producer_that_raises_its_own_epoch_may_retry_until_another_takes_over() {
    let (mut host, first) = Host::in_transaction();
    let request = host.init_of(ID, Some(first), 4);
    host.send(request);
    host.fail_over();
    host.mark();
    let second = host.init(Some(first)).unwrap();
    assert_eq!(second, (first.0, 1));

    let third = host.init(Some(second)).unwrap();
    host.fail_over();
    assert_eq!((host.init(Some(second)), third.1), (Ok(third), 2));
    host.init(None).unwrap();
    assert_eq!(host.init(Some(second)), Err(FENCED));
    assert_eq!(host.init(Some(third)), Err(FENCED));
}

#[test]
fn an_old_end_may_be_repeated_but_not_reversed() {
    let (mut host, who) = Host::in_transaction();
    host.end(who, COMMIT, 4).unwrap();
    for is_marked in [false, true] {
        let written = host.log.len();
        assert_eq!(host.end(who, ABORT, 4), Err(ILLEGAL));
        assert_eq!(host.end(who, COMMIT, 4), Ok(who));
        // So that a deposed coordinator cannot give this answer about a later transaction.
        assert_eq!(host.log.len(), written + 1);
        if !is_marked {
            assert_eq!(host.mark().marker.producer_epoch, who.1);
        }
    }
    let who = host.init(None).unwrap();
    assert_eq!(host.end(who, ABORT, 4), Err(ILLEGAL));
}

#[test]
fn with_an_epoch_per_transaction_no_late_request_touches_the_next() {
    let mut host = Host::new();
    let first = host.init(None).unwrap();
    host.clear(first, 0, true).unwrap();
    let second = host.end(first, COMMIT, 5).unwrap();
    assert_eq!(
        (second, host.mark().marker.producer_epoch),
        ((first.0, 1), 1)
    );
    host.fail_over();
    host.mark();
    assert_eq!(host.end(first, COMMIT, 5), Ok(second));
    assert_eq!(host.end(first, ABORT, 5), Err(ILLEGAL));

    host.clear(second, 1, true).unwrap();
    assert_eq!(host.end(first, COMMIT, 5), Err(FENCED));
    assert!(host.clear(first, 0, true).is_err());
    assert_eq!(host.describe().topics[0].partitions, [1]);
}

#[test]
fn an_empty_transaction_can_be_aborted_for_a_new_epoch_but_not_committed() {
    let mut host = Host::new();
    let first = host.init(None).unwrap();
    assert_eq!(host.end(first, COMMIT, 5), Err(ILLEGAL));
    for _ in 0..2 {
        assert_eq!(host.end(first, ABORT, 5), Ok((first.0, 1)));
    }
    assert_eq!(
        (host.state(), host.errands.len()),
        ("CompleteAbort".into(), 0)
    );
    assert!(host.clear(first, 0, true).is_err());
}

#[test]
fn the_last_epoch_ends_with_a_new_producer_id_and_markers_under_the_old() {
    let (mut host, old) = exhausted();
    let new = host.end(old, COMMIT, 5).unwrap();
    assert!(new.0 != old.0 && new.1 == 0);
    host.fail_over();
    assert_eq!(host.end(old, COMMIT, 5), Ok(new));
    let marker = host.mark().marker;
    assert_eq!((marker.producer, marker.producer_epoch), (old.0, i16::MAX));
    assert_eq!(host.end(old, COMMIT, 5), Ok(new));
    assert_eq!(host.add(new, &[0]), OK);
}

#[test]
fn init_replaces_an_exhausted_producer_id_whoever_asks() {
    for is_holder in [false, true] {
        let (mut host, old) = exhausted();
        let held = is_holder.then_some(old);
        let request = host.init_of(ID, held, 4);
        let ticket = host.send(request);
        assert_eq!(host.mark().marker.producer_epoch, i16::MAX);
        let new = issued(host.reply(ticket)).unwrap();
        assert!(new.0 != old.0 && new.1 == 0);
        assert_eq!(host.init(Some(old)).ok(), is_holder.then_some(new));
    }
}

#[test]
fn nobody_can_use_the_epoch_that_is_kept_for_fencing() {
    let (mut host, old) = exhausted();
    host.pass(TIMEOUT);
    host.mark();
    assert_eq!(host.add((old.0, i16::MAX), &[0]), FENCED);
    assert_eq!(host.init(None).unwrap().1, 0);
}

#[test]
fn a_transaction_times_out_from_its_start_whatever_is_added_and_whoever_coordinates() {
    let (mut host, who) = Host::in_transaction();
    host.pass(TIMEOUT / 2);
    host.add(who, &[1]);
    host.fail_over();
    host.pass(TIMEOUT / 2 - SECOND);
    assert_eq!(host.state(), "Ongoing");
    host.pass(SECOND);
    let errand = host.mark();
    assert_eq!(
        (errand.marker.is_commit, errand.partitions.len()),
        (ABORT, 2)
    );
    for version in [4, 5] {
        assert_eq!(host.end(who, COMMIT, version), Err(FENCED));
    }
}

#[test]
fn an_idle_id_expires_and_returns_with_another_producer_id() {
    let (mut host, old) = Host::in_transaction();
    host.end(old, COMMIT, 4).unwrap();
    // Not while a partition lacks its marker.
    host.pass(8 * DAY);
    assert_eq!(host.state(), "PrepareCommit");
    host.mark();
    host.pass(SECOND);
    assert_eq!(host.coordinator.poll_timeout(), None);
    assert_eq!(host.coordinator.memory_bytes(), 0);

    host.fail_over();
    assert_eq!(host.add(old, &[0]), ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    let new = host.init(Some(old)).unwrap();
    assert!(new.0 != old.0);
    host.pass(6 * DAY);
    assert_eq!(host.state(), "Empty");
    host.settings.transactions.id_expiration_ms = DAY.as_millis() as i64;
    host.publish();
    host.pass(SECOND);
    assert_eq!(
        host.describe().error_code,
        ErrorCode::TRANSACTIONAL_ID_NOT_FOUND
    );
}
