//! The deadlines of all groups of a coordinator. Every operation is O(log n).

use std::collections::BTreeSet;
use std::time::Instant;

use foldhash::HashMap;

use crate::protocol::Str;

/// What a group is waiting for. Those that concern one member hold its id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Alarm {
    Session(Str),
    /// A classic member id that was handed out lapses.
    Reservation(Str),
    /// The time is up for a classic group's members to join, or to sync.
    Phase,
    /// The time is up for one member of a KIP-848 group to play its part in a rebalance.
    Rebalance(Str),
    /// Look for expired offsets.
    Retention,
}

/// A group's id and one of its alarms.
pub type Timer = (Str, Alarm);

#[derive(Default)]
pub struct Timers {
    deadlines: HashMap<Timer, Instant>,
    queue: BTreeSet<(Instant, Timer)>,
}

impl Timers {
    /// Replaces any earlier deadline of this timer.
    pub fn set(&mut self, timer: Timer, deadline: Instant) {
        if let Some(earlier) = self.deadlines.insert(timer.clone(), deadline) {
            self.queue.remove(&(earlier, timer.clone()));
        }
        self.queue.insert((deadline, timer));
    }

    pub fn cancel(&mut self, timer: Timer) {
        if let Some(deadline) = self.deadlines.remove(&timer) {
            self.queue.remove(&(deadline, timer));
        }
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.deadlines.contains_key(timer)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.queue.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, timer) = self.queue.pop_first()?;
        self.deadlines.remove(&timer);
        Some(timer)
    }

    pub fn memory_bytes(&self) -> usize {
        self.queue.len() * 3 * size_of::<(Instant, Timer)>()
    }
}
