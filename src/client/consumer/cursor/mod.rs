//! Where a consumer fetches from in one partition, and what it must ask its leader next. Pure.
//!
//! After an election the new leader may lack records that were read from the old one, and hold
//! others at the same offsets. So nothing is fetched in a new epoch until the leader has said
//! where the last epoch that was read ends in its own log (KIP-320).

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::OffsetReset;
use crate::client::backoff::Backoff;
use crate::client::cluster::{Leader, UNKNOWN_TOPIC_GRACE};
use crate::client::delay::Delay;
use crate::client::{Error, ErrorKind, OffsetQuery};
use crate::protocol::{BatchError, BatchHeader, LeaderEpoch, NodeId, Offset, TopicId};

/// How many epochs are remembered. A truncation seldom crosses more than one.
const REMEMBERED_EPOCHS: usize = 8;
/// The pause after an error that only an operator can mend.
const LONG_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Fetch,
    /// Ask where this epoch ends.
    Validate(LeaderEpoch),
    Reset(OffsetQuery),
    /// Only a seek goes on from here.
    Stopped,
}

/// What the caller must hear, after the records fetched so far.
#[derive(Debug)]
pub enum Notice {
    Moved(Offset),
    Failed(Error),
}

#[derive(Debug)]
pub struct Cursor {
    pub offset: Offset,
    pub topic_id: TopicId,
    pub leader: Leader,
    /// Where the leader has said to fetch from instead (KIP-392).
    pub follower: Option<NodeId>,
    pub step: Step,
    pub retry_at: Option<Instant>,
    /// Since its first error with no success after it.
    pub delay: Delay,
    policy: OffsetReset,
    /// Each epoch that was read, with the first offset read in it.
    epochs: VecDeque<(LeaderEpoch, Offset)>,
    backoff: Backoff,
    unknown_since: Option<Instant>,
    /// The caller has heard of the present trouble.
    reported: bool,
}

impl Cursor {
    pub fn new(offset: Offset, policy: OffsetReset) -> Self {
        Self {
            offset,
            topic_id: TopicId::NONE,
            leader: Leader::UNKNOWN,
            follower: None,
            step: Step::Fetch,
            retry_at: None,
            delay: Delay::default(),
            policy,
            epochs: VecDeque::new(),
            backoff: Backoff::default(),
            unknown_since: None,
            reported: false,
        }
    }

    /// The record before the offset was of this epoch, as an earlier reader of the partition found.
    pub fn after_epoch(mut self, epoch: LeaderEpoch) -> Self {
        if epoch > LeaderEpoch::NONE {
            self.epochs.push_back((epoch, self.offset));
        }
        self
    }

    /// The node that its next request is for. Only a fetch goes to a follower.
    pub fn source(&self) -> Option<NodeId> {
        let follower = self.follower.filter(|_| self.step == Step::Fetch);
        follower.or(self.leader.node)
    }

    pub fn handle_redirect(&mut self, follower: NodeId) {
        self.follower = Some(follower);
    }

    /// Takes a topic id or leader that differs from the one known.
    pub fn handle_route(&mut self, topic_id: TopicId, leader: Leader) -> Option<Notice> {
        let recreated =
            ![self.topic_id, topic_id].contains(&TopicId::NONE) && topic_id != self.topic_id;
        (self.topic_id, self.leader, self.retry_at) = (topic_id, leader, None);
        self.follower = None;
        if self.step == Step::Stopped {
            return None;
        }
        if recreated {
            // All that the new topic holds is unread, so even `Latest` starts at its beginning.
            let message = "the topic was deleted and created again";
            let error = Error::new(ErrorKind::LogTruncated, message);
            return self.lose_position(error, OffsetQuery::Earliest);
        }
        if let (Step::Fetch | Step::Validate(_), Some(&(epoch, _))) =
            (self.step, self.epochs.back())
        {
            self.step = if leader.epoch > epoch {
                Step::Validate(epoch)
            } else {
                Step::Fetch
            };
        }
        None
    }

    /// Moves past the whole batches in a fetch. Returns how many bytes they take.
    pub fn handle_batches(&mut self, bytes: &[u8]) -> usize {
        self.succeed();
        let mut whole_bytes = 0;
        loop {
            let rest = &bytes[whole_bytes..];
            let header = match BatchHeader::parse(rest) {
                Ok(header) if header.size() <= rest.len() => header,
                Ok(_) | Err(BatchError::Truncated) => return whole_bytes,
                // The reader meets the same fault, after the records before it, and reports it.
                Err(_) => {
                    self.step = Step::Stopped;
                    return bytes.len();
                }
            };
            whole_bytes += header.size();
            let last_epoch = self.epochs.back().map_or(LeaderEpoch::NONE, |last| last.0);
            if header.end_offset() > self.offset && header.leader_epoch() > last_epoch {
                if self.epochs.len() == REMEMBERED_EPOCHS {
                    self.epochs.pop_front();
                }
                self.epochs.push_back((header.leader_epoch(), self.offset));
            }
            self.offset = self.offset.max(header.end_offset());
        }
    }

    /// Takes the leader's latest epoch that is not above the one asked for, and where it ends.
    pub fn handle_epoch_end(&mut self, epoch: LeaderEpoch, end: Offset) -> Option<Notice> {
        self.succeed();
        self.step = Step::Fetch;
        if end < Offset::ZERO {
            let message = "the new leader has no trace of the last records read";
            return self.lose_position(
                Error::new(ErrorKind::LogTruncated, message),
                self.reset_to(),
            );
        }
        // What was read in an epoch that the leader never saw is gone, however long its log is.
        let unseen = self.epochs.iter().find(|read| read.0 > epoch);
        let parting = unseen.map_or(end, |read| read.1.min(end));
        if parting >= self.offset {
            return None;
        }
        let message = format!(
            "offsets {parting} to {} were read, but the new leader does not have those records",
            self.offset + -1
        );
        if self.policy == OffsetReset::Fail {
            self.step = Step::Stopped;
            return Some(Notice::Failed(Error::new(ErrorKind::LogTruncated, message)));
        }
        self.epochs.retain(|read| read.1 < parting);
        self.offset = parting;
        Some(Notice::Moved(parting))
    }

    pub fn handle_reset(&mut self, offset: Offset) -> Notice {
        self.succeed();
        (self.offset, self.step) = (offset, Step::Fetch);
        Notice::Moved(offset)
    }

    pub fn handle_error(&mut self, error: Error, now: Instant) -> Option<Notice> {
        self.retry_at = Some(now + self.backoff.next());
        // A follower's log may start later or end sooner, so only the leader's word counts. A broken
        // connection says nothing of the partition, and is dialled again.
        let is_refusal = error.kind() != ErrorKind::Connection;
        if self.follower.take_if(|_| is_refusal).is_some() {
            return None;
        }
        let is_lasting = match (error.kind(), self.step) {
            (_, Step::Stopped) => return None,
            (ErrorKind::OffsetOutOfRange, Step::Fetch) => {
                return self.lose_position(error, self.reset_to());
            }
            // A broker that cannot tell leaves nothing to check.
            (ErrorKind::Unsupported, Step::Validate(_)) => {
                self.step = Step::Fetch;
                return None;
            }
            (ErrorKind::UnknownTopic | ErrorKind::UnknownPartition, _) => {
                now >= *self.unknown_since.get_or_insert(now) + UNKNOWN_TOPIC_GRACE
            }
            _ => !error.is_retriable(),
        };
        if !is_lasting {
            return None;
        }
        self.retry_at = Some(now + LONG_PAUSE);
        (!std::mem::replace(&mut self.reported, true)).then_some(Notice::Failed(error))
    }

    fn succeed(&mut self) {
        (self.retry_at, self.unknown_since, self.reported) = (None, None, false);
        self.backoff.reset();
        self.delay.end();
    }

    fn reset_to(&self) -> OffsetQuery {
        match self.policy {
            OffsetReset::Latest => OffsetQuery::Latest,
            OffsetReset::Earliest | OffsetReset::Fail => OffsetQuery::Earliest,
        }
    }

    fn lose_position(&mut self, error: Error, reset_to: OffsetQuery) -> Option<Notice> {
        self.epochs.clear();
        if self.policy == OffsetReset::Fail {
            self.step = Step::Stopped;
            return Some(Notice::Failed(error));
        }
        self.step = Step::Reset(reset_to);
        None
    }
}
