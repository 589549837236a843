//! What a replica does in an epoch that another leads: finds where their logs part, cuts its own
//! there, and from then on appends what it is sent and reports what it has stored.
//!
//! It truncates by leader epoch and never to its high watermark, which may lag behind records that
//! were acknowledged (KIP-101, KIP-279).

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Feed, LogView, Rejection, Report, Subscribe, Subscription, ToLeader};
use crate::protocol::{LeaderEpoch, Offset};

/// A new leader usually hears of its election within moments of its followers.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowerAction {
    /// Call `poll_message` once the link can take one.
    Send,
    /// Sync all that has been appended.
    Sync,
    RaiseHighWatermark(Offset),
    /// Move the log's start, and then call `handle_progress`.
    Trim(Offset),
    /// Remove the batch that holds this offset and all after it, and then call `handle_cut`. The
    /// replica may take no other role before that.
    Truncate(Offset),
    /// Likewise, but empty the log and start it again at this offset.
    Restart(Offset),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Unsubscribed,
    Subscribed,
    Cutting,
    Resting { until: Instant },
}

#[derive(Debug)]
pub struct Follower {
    subscription: Subscription,
    state: State,
    retry_after: Duration,
    is_send_queued: bool,
    /// By the controller's word.
    is_in_sync: bool,
    /// The leader has taken its latest subscription, and their link has held since.
    is_fed: bool,
    sync_requested: Offset,
    trim_requested: Offset,
    everywhere: Offset,
    actions: VecDeque<FollowerAction>,
}

impl Follower {
    pub fn new(epoch: LeaderEpoch) -> Self {
        let mut follower = Self {
            subscription: Subscription { epoch, serial: 0 },
            state: State::Unsubscribed,
            retry_after: FIRST_RETRY,
            is_send_queued: false,
            is_in_sync: false,
            is_fed: false,
            sync_requested: Offset::ZERO,
            trim_requested: Offset::ZERO,
            everywhere: Offset::ZERO,
            actions: VecDeque::new(),
        };
        follower.queue_send();
        follower
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.subscription.epoch
    }

    /// What the leader last said that every replica has synced.
    pub fn synced_everywhere(&self) -> Offset {
        self.everywhere
    }

    /// Whether consumers may read here (KIP-392). One that may be falling behind unawares sends
    /// them back to the leader.
    pub fn serves_consumers(&self) -> bool {
        self.is_in_sync && self.is_fed && self.state == State::Subscribed
    }

    /// Takes in the controller's word on whether it is in the ISR.
    pub fn handle_membership(&mut self, is_in_sync: bool) {
        self.is_in_sync = is_in_sync;
    }

    pub fn poll_action(&mut self) -> Option<FollowerAction> {
        self.actions.pop_front()
    }

    /// What to tell the leader now. Asking late makes one report stand for many.
    pub fn poll_message(&mut self, log: LogView<'_>) -> Option<ToLeader> {
        if !std::mem::take(&mut self.is_send_queued) {
            return None;
        }
        let report = |subscription| Report {
            subscription,
            start: log.start,
            progress: log.progress,
        };
        match self.state {
            State::Subscribed => Some(ToLeader::Report(report(self.subscription))),
            State::Unsubscribed => {
                self.state = State::Subscribed;
                self.subscription.serial += 1;
                (self.sync_requested, self.trim_requested) = (log.progress.synced, log.start);
                Some(ToLeader::Subscribe(Subscribe {
                    end: log.end,
                    last_epoch: log.history.epochs.latest(),
                    report: report(self.subscription),
                }))
            }
            State::Cutting | State::Resting { .. } => None,
        }
    }

    pub fn handle_lost_link(&mut self) {
        self.is_fed = false;
    }

    /// There is a new link to the leader, and whatever the old one held is lost.
    pub fn handle_new_link(&mut self) {
        self.is_send_queued = false;
        if self.state != State::Cutting {
            self.resubscribe();
        }
    }

    pub fn handle_rejection(
        &mut self,
        subscription: Subscription,
        rejection: Rejection,
        log: LogView<'_>,
        now: Instant,
    ) {
        if !self.is_current(subscription) {
            return;
        }
        match rejection {
            Rejection::NotLeader => self.rest(now),
            Rejection::Diverged(theirs) => {
                // We may not have that epoch either, and then the next subscription goes further back.
                let ours = log.history.epochs.end_of(theirs.epoch, log.end);
                self.refetch_from(theirs.offset.min(ours.offset).max(Offset::ZERO), log);
            }
        }
    }

    /// Cuts the log at `end`, and subscribes again. Returns false if a cut is under way already.
    pub fn refetch_from(&mut self, end: Offset, log: LogView<'_>) -> bool {
        if self.state == State::Cutting {
            return false;
        }
        // After damage or an unclean election, a committed marker can go. Only reading the log
        // again can tell which transactions that reopens.
        let is_exact = end >= log.history.transactions.settled_end();
        self.cut(FollowerAction::Truncate(if is_exact {
            end
        } else {
            Offset::ZERO
        }));
        true
    }

    /// Whether to append the batches that come with `feed`. If so, call `handle_appended` next.
    pub fn admit(&mut self, feed: &Feed, log: LogView<'_>, now: Instant) -> bool {
        if !self.is_current(feed.subscription) {
            return false;
        }
        if feed.follows == log.end {
            return true;
        }
        let leader_has_moved_on = (log.end..=feed.log_start).contains(&feed.follows);
        if leader_has_moved_on || (log.start == log.end && feed.follows >= Offset::ZERO) {
            self.cut(FollowerAction::Restart(feed.follows));
        } else {
            self.rest(now);
        }
        false
    }

    pub fn handle_appended(&mut self, feed: &Feed, log: LogView<'_>) {
        (self.is_fed, self.retry_after) = (true, FIRST_RETRY);
        self.everywhere = feed.everywhere;
        if feed.sync_to.min(log.end) > self.sync_requested {
            self.sync_requested = log.end;
            self.actions.push_back(FollowerAction::Sync);
        }
        let high_watermark = feed.high_watermark.min(log.end);
        if high_watermark > log.history.high_watermark {
            self.actions
                .push_back(FollowerAction::RaiseHighWatermark(high_watermark));
        }
        let start = feed.log_start.min(high_watermark);
        if start > self.trim_requested {
            self.trim_requested = start;
            self.actions.push_back(FollowerAction::Trim(start));
        }
    }

    /// More has been written or synced, or the start has moved.
    pub fn handle_progress(&mut self) {
        if self.state == State::Subscribed {
            self.queue_send();
        }
    }

    pub fn handle_cut(&mut self) {
        if self.state == State::Cutting {
            self.resubscribe();
        }
    }

    /// Gives up the stream for a while, as when the disk is full.
    pub fn rest(&mut self, now: Instant) {
        self.state = State::Resting {
            until: now + self.retry_after,
        };
        self.retry_after = (2 * self.retry_after).min(LONGEST_RETRY);
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        match self.state {
            State::Resting { until } => Some(until),
            _ => None,
        }
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.poll_timeout().is_some_and(|until| until <= now) {
            self.resubscribe();
        }
    }

    fn is_current(&self, subscription: Subscription) -> bool {
        self.state == State::Subscribed && subscription == self.subscription
    }

    fn cut(&mut self, action: FollowerAction) {
        self.state = State::Cutting;
        self.actions.push_back(action);
    }

    fn resubscribe(&mut self) {
        (self.state, self.is_fed) = (State::Unsubscribed, false);
        self.queue_send();
    }

    fn queue_send(&mut self) {
        if !std::mem::replace(&mut self.is_send_queued, true) {
            self.actions.push_back(FollowerAction::Send);
        }
    }
}
