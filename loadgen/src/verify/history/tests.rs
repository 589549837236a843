//! Each witness's story is a string with a character for each offset: a digit is the record with
//! that sequence number, `x` is a damaged record, and `-` is nothing.

use super::*;
use crate::verify::options::tests::plan;

fn history() -> History {
    History::new(&plan("--partitions 2").unwrap().workload)
}

fn records(producer: u32, story: &str) -> impl Iterator<Item = (i64, Option<Stamp>)> {
    let present = (0..).zip(story.chars()).filter(|(_, mark)| *mark != '-');
    present.map(move |(offset, mark)| {
        let stamp = mark.to_digit(10).map(|sequence| Stamp {
            producer,
            partition: 1,
            sequence: sequence.into(),
            due_nanos: 0,
        });
        (offset, stamp)
    })
}

fn acknowledge(history: &mut History, producer: u32, story: &str) {
    for (offset, stamp) in records(producer, story) {
        history.handle_acknowledged(stamp.unwrap(), Some(offset));
    }
}

fn read_back(history: &mut History, producer: u32, story: &str) {
    for (offset, stamp) in records(producer, story) {
        history.handle_read_back(1, offset, stamp);
    }
}

/// The counts that are not zero.
fn judge(acknowledged: &str, seen: &str, later: &str) -> String {
    let mut history = history();
    acknowledge(&mut history, 0, acknowledged);
    for (offset, stamp) in records(0, seen) {
        history.handle_seen(1, offset, stamp);
    }
    read_back(&mut history, 0, later);
    let counts = history.conclude().wrong.counts().into_iter();
    let counts = counts.filter(|(_, count)| *count > 0);
    let counts: Vec<_> = counts
        .map(|(name, count)| format!("{count} {name}"))
        .collect();
    counts.join(", ")
}

#[test]
fn three_witnesses_that_agree_find_nothing() {
    assert_eq!(judge("01234", "01234", "01234"), "");
}

#[test]
fn a_record_that_was_not_acknowledged_may_be_there_or_not() {
    assert_eq!(judge("012", "0123", "0123"), "");
    assert_eq!(judge("012", "012", "012"), "");
}

#[test]
fn an_acknowledged_record_that_does_not_come_back_is_lost() {
    assert_eq!(judge("01234", "012", "012"), "2 lost, 2 misplaced");
    assert_eq!(judge("01234", "", "0--34"), "2 lost, 2 misplaced");
}

#[test]
fn a_retry_that_was_stored_again_is_duplicated() {
    assert_eq!(judge("0-12", "0112", "0112"), "1 duplicated");
}

#[test]
fn a_record_behind_a_later_one_is_reordered() {
    assert_eq!(judge("0213", "0213", "0213"), "1 reordered");
}

#[test]
fn a_record_that_was_always_bad_is_damaged() {
    assert_eq!(judge("0-2", "0x2", "0x2"), "1 damaged");
}

#[test]
fn an_acknowledgement_with_the_wrong_offset_is_misplaced() {
    assert_eq!(judge("0--12", "012", "012"), "2 misplaced");
}

#[test]
fn a_record_that_was_seen_and_then_replaced_has_changed() {
    assert_eq!(judge("01", "0123", "0145"), "2 changed");
    assert_eq!(judge("012", "0x2", "012"), "1 changed");
}

#[test]
fn a_record_that_was_seen_and_then_truncated_has_vanished() {
    assert_eq!(judge("01", "0123", "01"), "2 vanished");
    assert_eq!(judge("0", "0123", "0--3"), "2 vanished");
}

#[test]
fn a_live_consumer_that_skips_or_repeats_an_offset_has_jumped() {
    assert_eq!(judge("0123", "0--3", "0123"), "1 consumer jumps");

    let mut history = history();
    for (offset, stamp) in records(0, "01").chain(records(0, "-1")) {
        history.handle_seen(1, offset, stamp);
    }
    assert_eq!(history.conclude().wrong.consumer_jumps, 1);
}

#[test]
fn records_of_two_producers_are_told_apart() {
    let wrong = |first, second| {
        let mut history = history();
        acknowledge(&mut history, 0, "01");
        acknowledge(&mut history, 1, "--01");
        read_back(&mut history, first, "01");
        read_back(&mut history, second, "--01");
        history.conclude().wrong
    };
    assert_eq!(wrong(0, 1), Wrong::default());
    assert_eq!(wrong(1, 0).misplaced, 4);
}

#[test]
fn an_acknowledgement_may_come_after_the_read_back() {
    let mut history = history();
    read_back(&mut history, 0, "01");
    acknowledge(&mut history, 0, "0123");
    history.handle_failed(0);
    read_back(&mut history, 0, "--23");
    let findings = history.conclude();
    assert_eq!(findings.wrong, Wrong::default());
    assert_eq!((findings.acknowledged, findings.failed), (4, 1));
}
