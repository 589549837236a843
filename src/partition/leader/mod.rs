//! What a partition's leader does in one epoch: when it syncs, what it shows consumers, and when
//! it answers each producer.

mod feeding;
mod membership;
mod peer;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use self::membership::Membership;
use self::peer::Peer;
pub use self::peer::Urgency;
use super::watermark::Watermark;
use super::{EpochEnd, Epochs, History, LogView, ProducerBatch, Progress, Proposal};
use crate::metadata::{BrokerSettings, PartitionState, TopicSettings};
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{BatchHeader, ErrorCode, LeaderEpoch, NodeId, Offset};

/// How far the deadline of a batch that waits for this node's disk is put off at a time.
const DISK_PATIENCE: Duration = Duration::from_secs(1);

/// How long a retry waits for an ISR that is below its minimum, as it is just after a restart.
const RETRY_PATIENCE: Duration = Duration::from_secs(3);

/// Who must have a batch before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

/// The settings that bear on durability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// `acks=all` waits for writes and not for syncs.
    pub write_caching: bool,
    /// The longest that a batch goes unsynced.
    pub flush_after: Duration,
    /// The batch that leaves this many records unsynced waits for a sync.
    pub flush_messages: u64,
    /// As configured. [`PartitionState::min_insync_replicas`] makes the minimum of it.
    pub min_in_sync: Option<usize>,
    /// A follower this far behind leaves the ISR.
    pub max_lag: Duration,
    /// Followers need to hear what all replicas have, even when there is no other news.
    pub is_compacted: bool,
}

impl Policy {
    pub fn new(broker: &BrokerSettings, topic: &TopicSettings) -> Self {
        Self {
            write_caching: topic.write_caching,
            flush_after: Duration::from_millis(topic.flush_ms.unsigned_abs()),
            flush_messages: topic.flush_messages,
            min_in_sync: topic.min_insync_replicas,
            max_lag: Duration::from_millis(broker.replica_lag_time_ms),
            is_compacted: topic.compact,
        }
    }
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
pub enum LeaderAction<W> {
    /// Sync all that has been appended.
    Sync,
    RaiseHighWatermark(Offset),
    Answer(W, ErrorCode),
    /// Call `poll_feed` for this follower once its link has room.
    Feed(NodeId, Urgency),
    /// Ask the controller for this, if the partition is still at that revision.
    Propose(u32, Proposal),
    LowWatermarkRose,
}

#[derive(Debug)]
struct Waiting<W> {
    end: Offset,
    /// Where the log ended when it began to wait, which orders the waiters. A retry ends earlier.
    log_end: Offset,
    acks: Acks,
    needs_sync: bool,
    is_retry: bool,
    deadline: Instant,
    waiter: W,
}

impl<W> Waiting<W> {
    fn is_stored(&self, progress: Progress) -> bool {
        match self.needs_sync {
            true => self.end <= progress.synced,
            false => self.end <= progress.written,
        }
    }
}

#[derive(Debug)]
pub struct Leader<W> {
    node: NodeId,
    epoch: LeaderEpoch,
    epoch_start: Offset,
    policy: Policy,
    start: Offset,
    end: Offset,
    progress: Progress,
    watermark: Watermark,
    /// A sync has been asked for up to here, of every replica.
    sync_requested: Offset,
    unsynced_since: Option<Instant>,
    peers: Vec<Peer>,
    membership: Membership,
    waiting: VecDeque<Waiting<W>>,
    actions: VecDeque<LeaderAction<W>>,
}

impl<W> Leader<W> {
    /// Takes over a log for the leader that `state` names. A node that has restarted never leads
    /// again in the same epoch: its followers may hold batches that its own disk lost.
    pub fn new(state: &PartitionState, policy: Policy, log: LogView<'_>, now: Instant) -> Self {
        let mut leader = Self {
            node: state.leader.expect("only a leader is made one"),
            epoch: state.leader_epoch,
            epoch_start: log.end,
            policy,
            start: log.start,
            end: log.end,
            progress: log.progress,
            watermark: Watermark::inherit(log.history.high_watermark, log.end),
            sync_requested: log.end,
            unsynced_since: None,
            peers: Vec::new(),
            membership: Membership::default(),
            waiting: VecDeque::new(),
            actions: VecDeque::new(),
        };
        if log.progress.synced < log.end {
            leader.actions.push_back(LeaderAction::Sync);
        }
        leader.handle_state(state, policy, now);
        leader
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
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

    /// Whether a batch may be appended now. For a retry, returns the batch that it repeats.
    ///
    /// A retry needs no append, so nothing holds it up. Were it refused and the next batch taken,
    /// librdkafka would report it delivered without an offset.
    pub fn admit(
        &self,
        header: &BatchHeader,
        acks: Acks,
        clearance: Option<Clearance>,
        history: &History,
    ) -> Result<Option<ProducerBatch>, ErrorCode> {
        match history.check_batch(header, clearance) {
            Ok(Some(original)) => Ok(Some(original)),
            verdict => self.check_append(acks).and(verdict),
        }
    }

    /// Whether a marker may be appended now. For a repeat, returns the offsets to wait for instead.
    pub fn admit_marker(
        &self,
        marker: &Marker,
        history: &History,
    ) -> Result<Option<Range<Offset>>, ErrorCode> {
        match history.find_repeated(marker) {
            None => self.check_append(Acks::All).map(|()| None),
            repeated => Ok(repeated),
        }
    }

    /// Whether a new batch may be appended now.
    pub fn check_append(&self, acks: Acks) -> Result<(), ErrorCode> {
        if self.membership.is_handing_over() {
            Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        } else if acks == Acks::All && !self.has_enough_replicas() {
            Err(ErrorCode::NOT_ENOUGH_REPLICAS)
        } else {
            Ok(())
        }
    }

    /// The high watermark, once it is sure to be no lower than the last leader's (KIP-207).
    pub fn certain_high_watermark(&self) -> Option<Offset> {
        Some(self.watermark.offset()).filter(|&offset| offset >= self.epoch_start)
    }

    /// The last stable offset, once it is sure to be no lower than the last leader's.
    pub fn certain_stable_offset(&self, log: LogView<'_>) -> Option<Offset> {
        self.certain_high_watermark()?;
        Some(log.history.last_stable_offset(log.start))
    }

    /// The log start that DeleteRecords asks for, where `Offset::NONE` is the high watermark.
    pub fn check_trim(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        match self.certain_high_watermark() {
            _ if (Offset::ZERO..=self.watermark.offset()).contains(&offset) => Ok(offset),
            Some(high_watermark) if offset == Offset::NONE => Ok(high_watermark),
            // The last leader may have committed that far, so the client should try again.
            None if (Offset::NONE..=self.epoch_start).contains(&offset) => {
                Err(ErrorCode::LEADER_NOT_AVAILABLE)
            }
            _ => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
        }
    }

    /// Where `epoch` ended in this log. `None` for one that has not begun.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch, epochs: &Epochs) -> Option<EpochEnd> {
        epochs.end_as_of(epoch, self.epoch, self.end)
    }

    pub fn handle_append(&mut self, append: Append<W>, now: Instant) {
        let asks_for_sync = append.acks == Acks::All && !self.policy.write_caching;
        self.await_append(append, asks_for_sync, now);
    }

    /// A marker is synced by every in-sync replica, whatever `append` or the topic asks for: its
    /// coordinator will not send it again.
    pub fn handle_marker(&mut self, append: Append<W>, now: Instant) {
        let acks = Acks::All;
        self.await_append(Append { acks, ..append }, true, now);
    }

    fn await_append(&mut self, append: Append<W>, asks_for_sync: bool, now: Instant) {
        let Append {
            offsets,
            acks,
            deadline,
            waiter,
        } = append;
        let is_retry = offsets.end <= self.end;
        self.end = self.end.max(offsets.end);
        let unsynced_records = (offsets.end - self.sync_requested).max(1) as u64;
        let needs_sync = asks_for_sync || unsynced_records >= self.policy.flush_messages;
        self.waiting.push_back(Waiting {
            end: offsets.end,
            log_end: self.end,
            acks,
            needs_sync,
            is_retry,
            deadline: match is_retry && !self.has_enough_replicas() {
                true => deadline.min(now + RETRY_PATIENCE),
                false => deadline,
            },
            waiter,
        });
        if needs_sync {
            self.request_sync();
        }
        if is_retry {
            return self.settle(now);
        }
        if needs_sync {
            self.watermark.require_sync(offsets);
        } else {
            self.unsynced_since.get_or_insert(now);
        }
        self.drive_followers(now);
    }

    /// Those who will no longer wait for this node's disk once it has reached `progress`, leaving
    /// out retries. It visits only the batches that the disk has passed meanwhile.
    pub fn stored_by(&self, progress: Progress) -> impl Iterator<Item = &W> {
        let passed = move |from: Offset, to: Offset, needs_sync: bool| {
            let first = self.waiting.partition_point(|it| it.log_end <= from);
            (self.waiting.range(first..))
                .take_while(move |it| it.log_end <= to)
                .filter(move |it| it.needs_sync == needs_sync && !it.is_retry)
        };
        let written = passed(self.progress.written, progress.written, false);
        let synced = passed(self.progress.synced, progress.synced, true);
        written.chain(synced).map(|it| &it.waiter)
    }

    /// More has been written or synced, or the start has moved.
    pub fn handle_progress(&mut self, start: Offset, progress: Progress, now: Instant) {
        (self.start, self.progress) = (start, progress);
        self.settle(now);
    }

    /// When `handle_timeout` next has something to do.
    pub fn poll_timeout(&self) -> Option<Instant> {
        // A later waiter with an earlier deadline is answered late, which spares a search here.
        let expiry = self.waiting.front().map(|waiting| waiting.deadline);
        [expiry, self.flush_due(), self.membership_deadline()]
            .into_iter()
            .flatten()
            .min()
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
        self.drop_slow_joiners(now);
        self.settle(now);
    }

    pub fn poll_action(&mut self) -> Option<LeaderAction<W>> {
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
            self.actions.push_back(LeaderAction::Sync);
        }
    }

    /// Draws the consequences of whatever has changed.
    fn settle(&mut self, now: Instant) {
        let (own, slowest) = (self.progress, self.slowest());
        // Below the minimum nothing is committed, so that a replica which leaves the ISR from then
        // on still has every committed record, and may lead (KIP-966).
        let is_committing = self.has_enough_replicas();
        if is_committing && self.watermark.advance(slowest) {
            self.actions
                .push_back(LeaderAction::RaiseHighWatermark(self.watermark.offset()));
        }
        let committed = self.watermark.offset();
        self.answer(ErrorCode::NONE, |waiting| match waiting.acks {
            Acks::Leader => waiting.is_stored(own),
            Acks::All => waiting.end <= committed && waiting.is_stored(slowest),
        });
        if !is_committing {
            self.answer(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, |waiting| {
                waiting.acks == Acks::All && !waiting.is_retry
            });
        }
        self.drive_followers(now);
        self.propose(now);
    }

    fn drive_followers(&mut self, now: Instant) {
        for place in 0..self.peers.len() {
            let goal = Progress {
                written: self.end,
                synced: self.sync_goal(&self.peers[place]),
            };
            self.peers[place].chase(goal, now);
        }
        self.queue_feeds();
    }

    fn answer(&mut self, code: ErrorCode, mut is_due: impl FnMut(&Waiting<W>) -> bool) {
        for _ in 0..self.waiting.len() {
            let waiting = self.waiting.pop_front().expect("counted");
            if is_due(&waiting) {
                self.actions
                    .push_back(LeaderAction::Answer(waiting.waiter, code));
            } else {
                self.waiting.push_back(waiting);
            }
        }
    }
}
