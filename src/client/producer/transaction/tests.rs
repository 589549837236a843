use std::time::{Duration, Instant};

use super::machine::{Machine, Offsets, Question};
use crate::client::producer::queue::Identity;
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Remedy, Result};
use crate::protocol::{ErrorCode, ProducerId};

const PATIENCE: Duration = Duration::from_secs(30);
const COMMIT: Question = Question::End { is_commit: true };
const ABORT: Question = Question::End { is_commit: false };
const DONE: Result<Option<Identity>> = Ok(None);

/// A machine and its clock.
struct Producer {
    machine: Machine,
    now: Instant,
}

fn epoch(epoch: i16) -> Result<Option<Identity>> {
    let id = ProducerId(7);
    Ok(Some(Identity { id, epoch }))
}

fn refusal(code: ErrorCode) -> Result<Option<Identity>> {
    Err(Error::from_code(code, None))
}

fn silence() -> Result<Option<Identity>> {
    Err(Error::new(ErrorKind::Connection, "no answer"))
}

fn offsets() -> Offsets {
    Offsets {
        member: GroupMetadata::outsider("group"),
        offsets: vec![GroupOffset::new("topic", 0, 5)],
    }
}

impl Producer {
    fn begun(is_implicit: bool) -> Self {
        let (machine, now) = (Machine::new(is_implicit, PATIENCE), Instant::now());
        let mut producer = Self { machine, now };
        producer.answer(Question::Epoch, epoch(0));
        producer.begin();
        producer
    }

    /// On the classic protocol, with a write to partition 0.
    fn writing() -> Self {
        let mut producer = Self::begun(false);
        assert!(!producer.machine.admit(0));
        producer.answer(Question::AddPartitions(vec![0]), DONE);
        assert!(producer.machine.admit(0));
        producer
    }

    fn begin(&mut self) {
        assert!(matches!(self.machine.poll_begin(), Some(Ok(()))));
    }

    fn question(&mut self) -> Option<Question> {
        self.now = self.machine.retry_at().unwrap_or(self.now);
        self.machine.poll_question(true, self.now)
    }

    #[track_caller]
    fn answer(&mut self, expected: Question, answer: Result<Option<Identity>>) {
        assert_eq!(self.question(), Some(expected));
        assert_eq!(self.machine.poll_question(true, self.now), None);
        self.machine.handle_answer(answer, self.now);
    }

    /// The kind and remedy of the commit's error, and whether it may have committed.
    fn commit_failure(&mut self) -> (ErrorKind, Remedy, bool) {
        let error = self.machine.poll_committed().unwrap().unwrap_err();
        (error.kind(), error.remedy(), error.may_have_been_written())
    }

    fn has_committed(&mut self) -> bool {
        matches!(self.machine.poll_committed(), Some(Ok(())))
    }
}

#[test]
fn a_classic_commit_follows_its_additions_offsets_and_records_and_keeps_the_epoch() {
    let mut producer = Producer::writing();
    producer.machine.add_offsets(offsets());
    producer.machine.commit();
    producer.answer(Question::AddGroup("group".into()), DONE);
    producer.answer(Question::Offsets(offsets().into()), DONE);
    assert_eq!(producer.machine.poll_question(false, producer.now), None);
    producer.answer(COMMIT, refusal(ErrorCode::CONCURRENT_TRANSACTIONS));
    producer.answer(COMMIT, DONE);
    assert!(producer.has_committed());
    producer.begin();
    assert!(!producer.machine.admit(0), "each transaction adds it anew");
}

#[test]
fn under_kip_890_nothing_is_added_and_each_end_gives_the_next_identity() {
    let mut producer = Producer::begun(true);
    assert!(producer.machine.admit(0));
    producer.machine.add_offsets(offsets());
    producer.answer(Question::Offsets(offsets().into()), DONE);
    producer.machine.abort();
    producer.answer(ABORT, epoch(1));
    assert_eq!(producer.machine.identity(), epoch(1).unwrap());
    producer.begin();
}

#[test]
fn an_abort_dooms_batches_only_until_it_has_ended() {
    let mut producer = Producer::writing();
    assert!(producer.machine.doom().is_none());
    producer.machine.abort();
    assert!(producer.machine.doom().is_some());
    producer.answer(ABORT, DONE);
    assert!(producer.machine.doom().is_none());
    producer.answer(Question::Epoch, epoch(1));
    assert!(producer.machine.doom().is_none());
}

#[test]
fn a_commit_with_an_unclear_answer_is_in_doubt_unless_the_abort_succeeds() {
    for unclear in [
        refusal(ErrorCode::UNKNOWN_SERVER_ERROR),
        Err(Error::left_out()),
    ] {
        for (abort, verdict) in [
            (DONE, Some(false)),
            (refusal(ErrorCode::INVALID_TXN_STATE), None),
        ] {
            let mut producer = Producer::writing();
            producer.machine.commit();
            producer.answer(COMMIT, unclear.clone());
            assert_eq!(producer.machine.verdict(), None);
            producer.answer(ABORT, abort);
            assert_eq!(producer.machine.verdict(), verdict);
            assert_eq!(producer.commit_failure().2, verdict.is_none());
        }
    }
}

#[test]
fn an_empty_transaction_asks_nothing() {
    let mut producer = Producer::begun(false);
    producer.machine.commit();
    assert_eq!(producer.question(), None);
    assert!(producer.has_committed());
}

#[test]
fn a_failed_record_turns_a_commit_into_an_abort_and_a_new_epoch() {
    for (code, kind, remedy) in [
        (
            ErrorCode::INVALID_TXN_STATE,
            ErrorKind::Broker,
            Remedy::Abort,
        ),
        (
            ErrorCode::ILLEGAL_GENERATION,
            ErrorKind::PartitionsLost,
            Remedy::Abort,
        ),
        (
            ErrorCode::MESSAGE_TOO_LARGE,
            ErrorKind::RecordTooLarge,
            Remedy::GiveUp,
        ),
    ] {
        let mut producer = Producer::writing();
        producer.machine.commit();
        producer.machine.fail(refusal(code).unwrap_err());
        assert!(!producer.machine.admit(0));
        producer.answer(ABORT, DONE);
        assert_eq!(producer.commit_failure(), (kind, remedy, false));
        assert!(producer.machine.poll_begin().is_none());
        producer.answer(Question::Epoch, epoch(1));
        producer.begin();
    }
}

#[test]
fn a_cancelled_commit_aborts_unless_it_has_been_asked_for() {
    let mut producer = Producer::writing();
    producer.machine.commit();
    producer.machine.abort();
    assert_eq!(producer.machine.verdict(), Some(false));
    producer.answer(ABORT, DONE);

    let mut producer = Producer::writing();
    producer.machine.commit();
    producer.answer(COMMIT, silence());
    producer.machine.abort();
    assert_eq!(producer.machine.verdict(), None);
    producer.answer(COMMIT, DONE);
    assert!(producer.has_committed());
    // The first request may still arrive, and must not commit the next transaction.
    assert_eq!(producer.question(), Some(Question::Epoch));
}

#[test]
fn a_fenced_producer_asks_for_no_epoch_and_says_whether_it_may_have_committed() {
    for was_answer_lost in [false, true] {
        let mut producer = Producer::writing();
        producer.machine.commit();
        if was_answer_lost {
            producer.answer(COMMIT, silence());
        }
        producer.answer(COMMIT, refusal(ErrorCode::PRODUCER_FENCED));
        producer.answer(ABORT, refusal(ErrorCode::INVALID_PRODUCER_EPOCH));
        let expected = (ErrorKind::Fenced, Remedy::GiveUp, was_answer_lost);
        assert_eq!(producer.commit_failure(), expected);
        assert_eq!(producer.question(), None);
        assert!(matches!(producer.machine.poll_begin(), Some(Err(_))));
    }
}

#[test]
fn an_id_that_expired_while_idle_is_taken_again() {
    let mut producer = Producer::begun(false);
    let expired = refusal(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
    producer.machine.admit(0);
    producer.machine.commit();
    producer.answer(Question::AddPartitions(vec![0]), expired.clone());
    producer.answer(ABORT, expired);
    assert_eq!(producer.commit_failure().1, Remedy::Abort);
    producer.answer(Question::Epoch, epoch(0));
    producer.begin();
}

#[test]
fn a_silent_coordinator_fails_an_addition_but_is_asked_on_for_a_commit() {
    let mut producer = Producer::begun(false);
    producer.machine.admit(0);
    while producer.machine.check().is_ok() {
        producer.answer(Question::AddPartitions(vec![0]), silence());
    }
    assert_eq!(
        producer.machine.check().unwrap_err().remedy(),
        Remedy::Abort
    );

    let mut producer = Producer::writing();
    producer.machine.commit();
    let deadline = producer.now + PATIENCE;
    while producer.now < deadline {
        assert!(producer.machine.poll_committed().is_none());
        producer.answer(COMMIT, silence());
    }
    let expected = (ErrorKind::TimedOut, Remedy::Retry, true);
    assert_eq!(producer.commit_failure(), expected);
    producer.answer(COMMIT, DONE);
    assert!(matches!(producer.machine.poll_ended(), Some(Ok(true))));
}
