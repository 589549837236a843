//! A coordinator's deadlines. Every operation is O(log n).

use std::collections::BTreeSet;
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

pub struct Timers<Timer> {
    deadlines: HashMap<Timer, Instant>,
    queue: BTreeSet<(Instant, Timer)>,
}

impl<Timer> Default for Timers<Timer> {
    fn default() -> Self {
        Self {
            deadlines: HashMap::default(),
            queue: BTreeSet::new(),
        }
    }
}

impl<Timer: Clone + Ord + Hash> Timers<Timer> {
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
