//! What a leader knows of one follower: what it has been sent, what it has stored, and whether it
//! keeps up.

use std::time::{Duration, Instant};

use crate::partition::{Feed, Progress, Report};
use crate::protocol::{NodeId, Offset};

/// A follower without a stream cannot catch up, so it is not waited for as long as a slow one.
const MAX_UNSUBSCRIBED_LAG: Duration = Duration::from_secs(2);
/// A follower this close behind is waited for, or under steady load it might never draw level.
const JOINING_LAG: Duration = Duration::from_millis(500);

const FIRST_BAR: Duration = Duration::from_millis(100);
const LONGEST_BAR: Duration = Duration::from_secs(3);

/// How soon a follower should be fed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Only the high watermark has moved, and the next batches may well carry it.
    Soon,
    /// It is being filled for a move and nothing waits for it, so it keeps to the rate for moves.
    Paced,
    Now,
}

#[derive(Debug)]
pub(super) struct Peer {
    pub node: NodeId,
    /// By the controller's word.
    pub is_in_sync: bool,
    /// Outside the ISR, but the high watermark waits for it.
    pub is_joining: bool,
    /// A move is giving it its replica.
    pub is_being_added: bool,
    /// It has reported damage or a failed drive, and may not join the ISR.
    pub is_unfit: bool,
    /// Consumers have been sent to it, and wait for its high watermark.
    pub has_readers: bool,
    /// The incarnation and serial of its latest subscription.
    pub latest: (u64, u32),
    /// The incarnation whose log is known to have missed no tombstone.
    pub vetted: Option<u64>,
    pub start: Offset,
    pub progress: Progress,
    pub stream: Option<Stream>,
    /// The controller has refused it, as it does while its node is fenced.
    pub barred_until: Option<Instant>,
    next_bar: Duration,
    chase: Option<Chase>,
}

#[derive(Debug)]
pub(super) struct Stream {
    /// The last feed, but for `follows`, which is where the next one continues.
    pub sent: Feed,
    pub queued: Option<Urgency>,
    /// A feed has been taken, and its batches are being read.
    pub is_reading: bool,
}

/// What the leader had at some moment, which the follower has yet to reach.
#[derive(Clone, Copy, Debug)]
struct Chase {
    goal: Progress,
    since: Instant,
}

impl Peer {
    pub fn new(node: NodeId) -> Self {
        Self {
            node,
            is_in_sync: false,
            is_joining: false,
            is_being_added: false,
            is_unfit: false,
            has_readers: false,
            latest: (0, 0),
            vetted: None,
            start: Offset::ZERO,
            progress: Progress::default(),
            stream: None,
            barred_until: None,
            next_bar: FIRST_BAR,
            chase: None,
        }
    }

    /// Starts the clock on `goal`, unless it is running for an earlier one.
    pub fn chase(&mut self, goal: Progress, now: Instant) {
        if self.chase.is_none() && !self.progress.covers(goal) {
            self.chase = Some(Chase { goal, since: now });
        }
    }

    pub fn record(&mut self, report: &Report, log_end: Offset, now: Instant) {
        self.start = report.start;
        self.progress = report.progress.min(Progress::at(log_end));
        if let Some(chase) = self.chase.take_if(|chase| self.progress.covers(chase.goal)) {
            self.is_joining |= self.may_join() && now <= chase.since + JOINING_LAG;
        }
    }

    pub fn may_join(&self) -> bool {
        !self.is_in_sync && !self.is_unfit && self.barred_until.is_none()
    }

    /// What the high watermark may count on. One that is joining must draw level in syncs too.
    pub fn stored(&self) -> Progress {
        match self.is_in_sync {
            true => self.progress,
            false => Progress::at(self.progress.synced),
        }
    }

    /// When it is to be given up on, unless it has reached its goal by then.
    pub fn deadline(&self, max_lag: Duration) -> Option<Instant> {
        let allowed = match (self.is_in_sync, &self.stream) {
            (true, Some(_)) => max_lag,
            (true, None) => max_lag.min(MAX_UNSUBSCRIBED_LAG),
            (false, _) if self.is_joining => 2 * JOINING_LAG,
            (false, _) => return None,
        };
        self.chase?.since.checked_add(allowed)
    }

    /// Leaves it out of proposals for a while, and for longer each time.
    pub fn bar(&mut self, now: Instant) {
        self.is_joining = false;
        self.barred_until = Some(now + self.next_bar);
        self.next_bar = (2 * self.next_bar).min(LONGEST_BAR);
    }

    /// It has entered or left the ISR, and its lag counts from now.
    pub fn start_afresh(&mut self, now: Instant) {
        self.next_bar = FIRST_BAR;
        if let Some(chase) = &mut self.chase {
            chase.since = now;
        }
    }
}
