//! What a partition's leader does in one epoch: when it syncs, what it shows consumers, and when
//! it answers each producer.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::watermark::Watermark;
use super::{EpochEnd, Epochs, Progress};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset};

/// How far the deadline of a batch that waits for this node's disk is put off at a time.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

/// Who must have a batch before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// The topic's settings that bear on durability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// `acks=all` waits for writes and not for syncs.
    pub write_caching: bool,
    /// The longest that a batch goes unsynced.
    pub flush_after: Duration,
    /// The batch that leaves this many records unsynced waits for a sync.
    pub flush_messages: u64,
}

/// A batch that has been appended, now or by an earlier attempt, and who waits for it.
#[derive(Debug)]
pub struct Append<W> {
    pub offsets: Range<Offset>,
    pub acks: Acks,
    pub deadline: Instant,
    pub waiter: W,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action<W> {
    /// Sync all that has been appended.
    Sync,
    RaiseHighWatermark(Offset),
    Answer(W, ErrorCode),
}

#[derive(Debug)]
struct Waiting<W> {
    end: Offset,
    acks: Acks,
    needs_sync: bool,
    deadline: Instant,
    waiter: W,
}

impl<W> Waiting<W> {
    fn is_stored(&self, progress: Progress) -> bool {
        self.end
            <= if self.needs_sync {
                progress.synced
            } else {
                progress.written
            }
    }
}

#[derive(Debug)]
pub struct Leader<W> {
    epoch: LeaderEpoch,
    epoch_start: Offset,
    policy: Policy,
    end: Offset,
    progress: Progress,
    watermark: Watermark,
    /// A sync has been asked for up to here.
    sync_requested: Offset,
    unsynced_since: Option<Instant>,
    waiting: VecDeque<Waiting<W>>,
    actions: VecDeque<Action<W>>,
}

impl<W> Leader<W> {
    /// Takes over a log that ends at `end`.
    pub fn new(
        epoch: LeaderEpoch,
        policy: Policy,
        end: Offset,
        progress: Progress,
        high_watermark: Offset,
    ) -> Self {
        let mut leader = Self {
            epoch,
            epoch_start: end,
            policy,
            end,
            progress,
            watermark: Watermark::inherit(high_watermark, end),
            sync_requested: progress.synced,
            unsynced_since: None,
            waiting: VecDeque::new(),
            actions: VecDeque::new(),
        };
        leader.request_sync();
        leader.settle();
        leader
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub fn set_policy(&mut self, policy: Policy) {
        self.policy = policy;
    }

    /// Fences a client whose metadata is of another epoch (KIP-320).
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), ErrorCode> {
        match claimed.cmp(&self.epoch) {
            _ if claimed == LeaderEpoch::NONE => Ok(()),
            Ordering::Less => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
        }
    }

    /// The high watermark, once it is sure to be no lower than the last leader's (KIP-207).
    pub fn certain_high_watermark(&self) -> Option<Offset> {
        Some(self.watermark.offset()).filter(|&offset| offset >= self.epoch_start)
    }

    /// Where `epoch` ended in this log. `None` for one that has not begun.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch, epochs: &Epochs) -> Option<EpochEnd> {
        match epoch.cmp(&self.epoch) {
            _ if epoch.0 < 0 => None,
            Ordering::Less => Some(epochs.end_of(epoch, self.end)),
            Ordering::Equal => Some(EpochEnd {
                epoch,
                offset: self.end,
            }),
            Ordering::Greater => None,
        }
    }

    pub fn handle_append(&mut self, append: Append<W>, now: Instant) {
        let Append {
            offsets,
            acks,
            deadline,
            waiter,
        } = append;
        let is_retry = offsets.end <= self.end;
        self.end = self.end.max(offsets.end);
        let unsynced_records = (offsets.end - self.sync_requested).max(0) as u64;
        let needs_sync = (acks == Acks::All && !self.policy.write_caching)
            || unsynced_records.max(1) >= self.policy.flush_messages;
        self.waiting.push_back(Waiting {
            end: offsets.end,
            acks,
            needs_sync,
            deadline,
            waiter,
        });
        if needs_sync {
            self.request_sync();
        }
        if is_retry {
            self.settle();
        } else if needs_sync {
            self.watermark.require_sync(offsets);
        } else {
            self.unsynced_since.get_or_insert(now);
        }
    }

    pub fn handle_progress(&mut self, progress: Progress) {
        self.progress = progress;
        self.settle();
    }

    /// When `handle_timeout` next has something to do.
    pub fn poll_timeout(&self) -> Option<Instant> {
        // A later waiter with an earlier deadline is answered late, which spares a search here.
        let expiry = self.waiting.front().map(|waiting| waiting.deadline);
        [expiry, self.flush_due()].into_iter().flatten().min()
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.flush_due().is_some_and(|due| due <= now) {
            self.request_sync();
        }
        // As in Kafka, the timeout is for replication and not for our own disk. An answer frees the
        // request's memory, and producers could otherwise outrun a slow disk without bound.
        for waiting in &mut self.waiting {
            if waiting.deadline <= now && !waiting.is_stored(self.progress) {
                waiting.deadline = now + DISK_PATIENCE;
            }
        }
        self.answer(ErrorCode::REQUEST_TIMED_OUT, |waiting| {
            waiting.deadline <= now
        });
    }

    pub fn poll_action(&mut self) -> Option<Action<W>> {
        self.actions.pop_front()
    }

    /// Fails every waiting producer. Their batches may yet be committed by the next leader.
    pub fn resign(&mut self) {
        self.answer(ErrorCode::NOT_LEADER_OR_FOLLOWER, |_| true);
    }

    fn flush_due(&self) -> Option<Instant> {
        self.unsynced_since?.checked_add(self.policy.flush_after)
    }

    fn request_sync(&mut self) {
        self.unsynced_since = None;
        if self.sync_requested < self.end {
            self.sync_requested = self.end;
            self.actions.push_back(Action::Sync);
        }
    }

    fn settle(&mut self) {
        let progress = self.progress;
        if self.watermark.advance(progress) {
            self.actions
                .push_back(Action::RaiseHighWatermark(self.watermark.offset()));
        }
        let committed = self.watermark.offset();
        self.answer(ErrorCode::NONE, |waiting| {
            waiting.is_stored(progress)
                && (waiting.acks == Acks::Leader || waiting.end <= committed)
        });
    }

    fn answer(&mut self, code: ErrorCode, mut is_due: impl FnMut(&Waiting<W>) -> bool) {
        for _ in 0..self.waiting.len() {
            let waiting = self.waiting.pop_front().expect("counted");
            if is_due(&waiting) {
                self.actions.push_back(Action::Answer(waiting.waiter, code));
            } else {
                self.waiting.push_back(waiting);
            }
        }
    }
}
