use super::*;
use crate::protocol::{BatchBuilder, Compression, ErrorCode, NodeId};

const TOPIC: TopicId = TopicId([1; 16]);

fn elect(cursor: &mut Cursor, epoch: i32) {
    let leader = Leader::new(NodeId(1), LeaderEpoch(epoch));
    assert!(cursor.handle_route(TOPIC, leader).is_none());
}

/// Ten records.
fn batch(base_offset: i64, epoch: i32) -> Vec<u8> {
    let mut builder = BatchBuilder::new();
    (0..10).for_each(|_| builder.append(0, None, None, []));
    let mut batch = builder.finish(Compression::None);
    batch.stamp(Offset(base_offset), LeaderEpoch(epoch));
    batch.to_bytes().into()
}

/// It has read 0..10 in epoch 1 and 10..20 in epoch 3, and then epoch 4 began.
fn after_an_election(policy: OffsetReset) -> Cursor {
    let mut cursor = Cursor::new(Offset::ZERO, policy);
    elect(&mut cursor, 3);
    cursor.handle_batches(&[batch(0, 1), batch(10, 3)].concat());
    elect(&mut cursor, 4);
    assert_eq!(cursor.step, Step::Validate(LeaderEpoch(3)));
    cursor
}

#[test]
fn a_batch_that_was_cut_short_is_fetched_again() {
    let mut cursor = Cursor::new(Offset(3), OffsetReset::Fail);
    let whole = batch(0, 0);
    let bytes = [&whole[..], &batch(10, 0)[..70]].concat();
    assert_eq!(cursor.handle_batches(&bytes), whole.len());
    assert_eq!(cursor.offset, Offset(10));
}

#[test]
fn fetching_goes_on_if_the_new_leader_has_all_that_was_read() {
    let mut cursor = after_an_election(OffsetReset::Fail);
    assert!(
        cursor
            .handle_epoch_end(LeaderEpoch(3), Offset(20))
            .is_none()
    );
    assert_eq!((cursor.step, cursor.offset), (Step::Fetch, Offset(20)));
}

#[test]
fn a_truncation_moves_the_cursor_to_where_the_logs_part_whichever_end_resets_go_to() {
    for policy in [OffsetReset::Earliest, OffsetReset::Latest] {
        let notice = after_an_election(policy).handle_epoch_end(LeaderEpoch(3), Offset(15));
        assert!(matches!(notice, Some(Notice::Moved(Offset(15)))));
    }
}

#[test]
fn records_of_an_epoch_that_the_leader_never_saw_are_gone_even_if_its_log_is_longer() {
    let mut cursor = after_an_election(OffsetReset::Earliest);
    let notice = cursor.handle_epoch_end(LeaderEpoch(1), Offset(25));
    assert!(matches!(notice, Some(Notice::Moved(Offset(10)))));
    elect(&mut cursor, 5);
    assert_eq!(cursor.step, Step::Validate(LeaderEpoch(1)));
}

#[test]
fn a_truncation_stops_a_cursor_that_must_not_reset() {
    let mut cursor = after_an_election(OffsetReset::Fail);
    let notice = cursor.handle_epoch_end(LeaderEpoch(3), Offset(15));
    assert!(
        matches!(notice, Some(Notice::Failed(error)) if error.kind() == ErrorKind::LogTruncated)
    );
    elect(&mut cursor, 5);
    assert_eq!(cursor.step, Step::Stopped);
}

#[test]
fn a_recreated_topic_is_read_from_its_start() {
    let mut cursor = after_an_election(OffsetReset::Latest);
    cursor.handle_route(TopicId([2; 16]), Leader::new(NodeId(1), LeaderEpoch(0)));
    assert_eq!(cursor.step, Step::Reset(OffsetQuery::Earliest));
}

#[test]
fn a_missing_topic_is_reported_once_and_only_when_it_stays_missing() {
    let mut cursor = Cursor::new(Offset::ZERO, OffsetReset::Earliest);
    let start = Instant::now();
    let reported = [0, 1, 2].map(|graces| {
        let error = Error::from_code(ErrorCode::UNKNOWN_TOPIC_ID, None);
        cursor
            .handle_error(error, start + UNKNOWN_TOPIC_GRACE * graces)
            .is_some()
    });
    assert_eq!(reported, [false, true, false]);
}

#[test]
fn a_follower_is_read_until_it_refuses_and_its_word_never_moves_the_position() {
    let mut cursor = Cursor::new(Offset(7), OffsetReset::Fail);
    elect(&mut cursor, 1);
    cursor.handle_redirect(NodeId(2));
    let broken = Error::new(ErrorKind::Connection, "the fetch was cut short");
    assert!(cursor.handle_error(broken, Instant::now()).is_none());
    assert_eq!(cursor.source(), Some(NodeId(2)));

    let refusal = Error::from_code(ErrorCode::OFFSET_OUT_OF_RANGE, None);
    assert!(cursor.handle_error(refusal, Instant::now()).is_none());
    assert_eq!((cursor.step, cursor.offset), (Step::Fetch, Offset(7)));
    assert_eq!(cursor.source(), Some(NodeId(1)));

    cursor.handle_redirect(NodeId(2));
    elect(&mut cursor, 2);
    assert_eq!(cursor.source(), Some(NodeId(1)));
}
