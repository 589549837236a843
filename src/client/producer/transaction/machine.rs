//! The rules of one transactional id's transactions: what to ask of the coordinators, and when. Pure.
//!
//! 1. One question is out at a time, and a transaction is ended only when no batch is.
//! 2. A commit is asked for only if nothing has failed. Once asked for, it is seen through.
//! 3. Whatever goes wrong leads to an abort, whose answer tells whether the producer is fenced.
//! 4. After an abort, or a question that got no clear answer, the next transaction has a new epoch,
//!    so that no late request can touch it. EndTxn 5 brings one; else it is asked for (KIP-360).
//! 5. A fenced producer never asks for an epoch: Kafka would abort its successor's transaction.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::backoff::Backoff;
use crate::client::producer::accumulator::Slot;
use crate::client::producer::queue::Identity;
use crate::client::{Error, ErrorKind, GroupMetadata, GroupOffset, Remedy, Result};
use crate::protocol::ErrorCode;

const MAX_WAITING_OFFSETS: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Offsets {
    pub member: GroupMetadata,
    pub offsets: Vec<GroupOffset>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    Epoch,
    AddPartitions(Vec<Slot>),
    AddGroup(String),
    Offsets(Arc<Offsets>),
    End { is_commit: bool },
}

#[derive(Debug)]
enum Stage {
    AwaitingEpoch,
    Idle,
    Open,
    /// To commit once every record and offset is in.
    Flushing,
    Committing,
    Aborting,
    Dead(Error),
}

/// The transaction under way, or else the last.
#[derive(Default)]
struct Current {
    /// The coordinator may know of it.
    has_begun: bool,
    partitions: BTreeSet<Slot>,
    partitions_to_add: BTreeSet<Slot>,
    groups: BTreeSet<String>,
    offsets: VecDeque<Arc<Offsets>>,
    /// Why it cannot commit.
    failure: Option<Error>,
    has_stray_request: bool,
    may_have_committed: bool,
    has_committed: bool,
}

pub struct Machine {
    /// KIP-890: writes add their partitions, and the end of a transaction raises the epoch.
    is_implicit: bool,
    patience: Duration,
    identity: Option<Identity>,
    stage: Stage,
    current: Current,
    asked: Option<Question>,
    retry_at: Option<Instant>,
    backoff: Backoff,
    asking_since: Option<Instant>,
    /// A question that cannot be dropped has outlasted the patience, and no caller has heard yet.
    stall: Option<Error>,
    is_closed: bool,
}

impl Machine {
    pub fn new(is_implicit: bool, patience: Duration) -> Self {
        Self {
            is_implicit,
            patience,
            identity: None,
            stage: Stage::AwaitingEpoch,
            current: Current::default(),
            asked: None,
            retry_at: None,
            backoff: Backoff::default(),
            asking_since: None,
            stall: None,
            is_closed: false,
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Whether a transaction can begin. `None` means not yet.
    pub fn poll_ready(&mut self) -> Option<Result<()>> {
        match &self.stage {
            Stage::Idle => Some(Ok(())),
            Stage::Dead(error) => Some(Err(error.clone())),
            _ => self.stall.take().map(Err),
        }
    }

    pub fn poll_begin(&mut self) -> Option<Result<()>> {
        let ready = self.poll_ready()?;
        Some(ready.map(|()| (self.stage, self.current) = (Stage::Open, Current::default())))
    }

    /// Why the transaction takes nothing more, if it does not.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match (&self.stage, &self.current.failure) {
            (Stage::Dead(error), _) | (_, Some(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Why the batches that wait must fail. There is no such cause between transactions, when the
    /// next may begin and add its own at any moment.
    pub fn doom(&self) -> Option<Error> {
        match self.stage {
            Stage::Idle | Stage::AwaitingEpoch => None,
            _ => self.check().err(),
        }
    }

    /// Whether the partition's batches may be sent. If it must be added first, that is seen to.
    pub fn admit(&mut self, slot: Slot) -> bool {
        if self.check().is_err() {
            return false;
        }
        let current = &mut self.current;
        if self.is_implicit || current.partitions.contains(&slot) {
            current.has_begun = true;
            return true;
        }
        current.partitions_to_add.insert(slot);
        false
    }

    pub fn add_offsets(&mut self, offsets: Offsets) {
        if self.current.offsets.len() == MAX_WAITING_OFFSETS {
            let message =
                format!("{MAX_WAITING_OFFSETS} calls of send_offsets are waiting already");
            self.fail(Error::invalid(message));
        } else if !offsets.offsets.is_empty() {
            self.current.offsets.push_back(Arc::new(offsets));
        }
    }

    pub fn poll_offsets_sent(&self) -> Option<Result<()>> {
        Some(self.check()).filter(|checked| checked.is_err() || self.current.offsets.is_empty())
    }

    /// A part of the transaction has failed, so it cannot commit.
    pub fn fail(&mut self, cause: Error) {
        self.current.failure.get_or_insert_with(|| failure(cause));
        if matches!(self.stage, Stage::Flushing) {
            self.stage = Stage::Aborting;
        }
    }

    pub fn commit(&mut self) {
        if matches!(self.stage, Stage::Open) {
            self.stage = match self.current.failure {
                Some(_) => Stage::Aborting,
                None => Stage::Flushing,
            };
        }
    }

    /// Does nothing once the commit has been asked for.
    pub fn abort(&mut self) {
        if matches!(self.stage, Stage::Open | Stage::Flushing) {
            let aborted = || Error::new(ErrorKind::Aborted, "the transaction was aborted");
            self.current.failure.get_or_insert_with(aborted);
            self.stage = Stage::Aborting;
        }
    }

    /// Whether the transaction committed, as far as that is known now.
    pub fn verdict(&self) -> Option<bool> {
        let current = &self.current;
        let is_open = matches!(self.stage, Stage::Committing) || current.may_have_committed;
        (current.has_committed || !is_open).then_some(current.has_committed)
    }

    /// Whether the transaction committed, once it has ended.
    pub fn poll_ended(&mut self) -> Option<Result<bool>> {
        let is_unknown = self.verdict().is_none();
        let error = match &self.stage {
            Stage::Idle | Stage::AwaitingEpoch => return Some(Ok(self.current.has_committed)),
            Stage::Dead(_) if !is_unknown => return Some(Ok(self.current.has_committed)),
            Stage::Dead(error) => error.clone(),
            _ => self.stall.take()?,
        };
        Some(Err(error.written_perhaps(is_unknown)))
    }

    pub fn poll_committed(&mut self) -> Option<Result<()>> {
        Some(match self.poll_ended()? {
            Ok(true) => Ok(()),
            Err(error) if error.may_have_been_written() => Err(error),
            _ => self.check(),
        })
    }

    pub fn close(&mut self) {
        self.abort();
        self.is_closed = true;
    }

    pub fn is_finished(&self) -> bool {
        let has_ended = !matches!(self.stage, Stage::Committing | Stage::Aborting);
        self.is_closed && (has_ended || self.stall.is_some())
    }

    /// The producer can do nothing more.
    pub fn die(&mut self, cause: Error) {
        if matches!(self.stage, Stage::Dead(_)) {
            return;
        }
        self.current.may_have_committed = self.verdict().is_none();
        let cause = match cause.code() {
            Some(ErrorCode::INVALID_PRODUCER_EPOCH) => {
                Error::from_code(ErrorCode::PRODUCER_FENCED, None)
            }
            _ => cause,
        };
        self.stage = Stage::Dead(cause.with_remedy(Remedy::GiveUp));
    }

    /// `is_drained` if every record sent has its outcome.
    pub fn poll_question(&mut self, is_drained: bool, now: Instant) -> Option<Question> {
        self.retry_at.take_if(|at| *at <= now);
        if self.asked.is_some() || self.retry_at.is_some() {
            return None;
        }
        self.asked = self.next_question(is_drained);
        self.asking_since = (self.asked.as_ref()).and(self.asking_since.or(Some(now)));
        self.asked.clone()
    }

    fn next_question(&mut self, is_drained: bool) -> Option<Question> {
        if let Some(question) = self.next_addition() {
            self.current.has_begun = true;
            return Some(question);
        }
        let is_commit = match self.stage {
            Stage::AwaitingEpoch => return Some(Question::Epoch),
            Stage::Flushing | Stage::Committing if is_drained => true,
            Stage::Aborting if is_drained => false,
            _ => return None,
        };
        if !self.current.has_begun {
            (self.stage, self.current.has_committed) = (Stage::Idle, is_commit);
            return None;
        }
        if is_commit {
            self.stage = Stage::Committing;
        }
        Some(Question::End { is_commit })
    }

    fn next_addition(&self) -> Option<Question> {
        let current = &self.current;
        self.check().ok()?;
        if !current.partitions_to_add.is_empty() {
            let slots = current.partitions_to_add.iter().copied();
            return Some(Question::AddPartitions(slots.collect()));
        }
        let offsets = current.offsets.front()?;
        let group = &offsets.member.group_id;
        Some(match self.is_implicit || current.groups.contains(group) {
            true => Question::Offsets(offsets.clone()),
            false => Question::AddGroup(group.clone()),
        })
    }

    /// Takes the answer, with the identity that it gives if any. Returns the partitions added.
    pub fn handle_answer(&mut self, answer: Result<Option<Identity>>, now: Instant) -> Vec<Slot> {
        let question = self.asked.take().expect("an answer follows a question");
        if let Err(error) = &answer
            && error.is_transient()
        {
            self.retry(&question, error, now);
            return Vec::new();
        }
        (self.asking_since, self.stall) = (None, None);
        self.backoff.reset();
        let current = &mut self.current;
        match (question, answer) {
            (Question::Epoch, Ok(identity)) => {
                (self.identity, self.stage) = (identity, Stage::Idle)
            }
            (Question::Epoch, Err(error)) => self.die(error),
            (Question::End { is_commit }, Ok(identity)) => self.end(is_commit, identity),
            (Question::End { is_commit: true }, Err(error)) => {
                // Neither an unreadable answer nor the broker's own fault is a refusal.
                current.may_have_committed |=
                    matches!(error.code(), None | Some(ErrorCode::UNKNOWN_SERVER_ERROR));
                self.stage = Stage::Aborting;
                self.fail(error);
            }
            (Question::End { is_commit: false }, Err(error)) => self.handle_refused_abort(error),
            (_, Err(error)) => self.fail(error),
            (Question::AddPartitions(slots), Ok(_)) => {
                current.partitions.extend(&slots);
                (current.partitions_to_add).retain(|slot| !current.partitions.contains(slot));
                return slots;
            }
            (Question::AddGroup(group), Ok(_)) => drop(current.groups.insert(group)),
            (Question::Offsets(_), Ok(_)) => drop(current.offsets.pop_front()),
        }
        Vec::new()
    }

    fn retry(&mut self, question: &Question, error: &Error, now: Instant) {
        let was_turned_away = matches!(
            error.code(),
            Some(ErrorCode::CONCURRENT_TRANSACTIONS | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
        );
        if !was_turned_away && *question != Question::Epoch {
            self.current.has_stray_request |= error.code().is_none();
            self.current.may_have_committed |= *question == Question::End { is_commit: true };
        }
        self.retry_at = Some(now + self.backoff.next_after(error));
        let is_due = |since: &mut Instant| now >= *since + self.patience;
        if self.asking_since.take_if(is_due).is_none() {
            return;
        }
        let what = format!("the coordinator did not do it within {:?}", self.patience);
        let error = Error::timed_out(what, Some(error));
        match question {
            Question::Epoch | Question::End { .. } => self.stall = Some(error),
            _ => self.fail(error),
        }
    }

    fn end(&mut self, is_commit: bool, identity: Option<Identity>) {
        let current = &mut self.current;
        (current.has_committed, current.may_have_committed) = (is_commit, false);
        self.identity = identity.or(self.identity);
        self.stage = match identity.is_some() || (is_commit && !current.has_stray_request) {
            true => Stage::Idle,
            false => Stage::AwaitingEpoch,
        };
    }

    fn handle_refused_abort(&mut self, error: Error) {
        // The transaction never reached the coordinator, or the id has expired.
        let has_nothing_to_abort = matches!(
            error.code(),
            Some(ErrorCode::INVALID_TXN_STATE | ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        );
        if has_nothing_to_abort && !self.current.may_have_committed {
            self.stage = Stage::AwaitingEpoch;
        } else {
            self.die(error);
        }
    }
}

/// What the application is told of a transaction that `cause` keeps from committing.
fn failure(cause: Error) -> Error {
    let kind = match cause.code() {
        // It may only have timed out. The abort will show.
        Some(ErrorCode::PRODUCER_FENCED) => ErrorKind::Broker,
        Some(
            ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::STALE_MEMBER_EPOCH
            | ErrorCode::FENCED_MEMBER_EPOCH,
        ) => ErrorKind::PartitionsLost,
        _ => cause.kind(),
    };
    let remedy = match kind {
        ErrorKind::Connection
        | ErrorKind::TimedOut
        | ErrorKind::Broker
        | ErrorKind::PartitionsLost => Remedy::Abort,
        _ => Remedy::GiveUp,
    };
    let error = cause.with_kind(kind, "the transaction cannot commit");
    error.with_remedy(remedy).written_perhaps(false)
}
