//! Decides how long a batch that is not full waits for more records.
//!
//! One whose time is up takes all the others along. Otherwise a trickle over
//! many partitions would cost a request for each record.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::client::producer::accumulator::Slot;

pub struct Linger {
    longest: Duration,
    waiting: HashSet<Slot>,
    /// Batches opened up to then wait no more.
    released_at: Option<Instant>,
    is_one_due: bool,
}

impl Linger {
    pub fn new(longest: Duration) -> Self {
        Self {
            longest,
            waiting: HashSet::default(),
            released_at: None,
            is_one_due: false,
        }
    }

    /// Until when the slot's batch waits at most, if it does.
    pub fn wait(&mut self, slot: Slot, opened_at: Instant, now: Instant) -> Option<Instant> {
        let due_at = opened_at + self.longest;
        if Some(opened_at) <= self.released_at {
            return None;
        }
        // The batch may have opened since `now` was read.
        if due_at <= now.max(opened_at) {
            self.is_one_due = true;
            return None;
        }
        self.waiting.insert(slot);
        Some(due_at)
    }

    /// The slots whose wait has been cut short.
    pub fn release(&mut self, now: Instant) -> Vec<Slot> {
        if !std::mem::take(&mut self.is_one_due) {
            return Vec::new();
        }
        self.released_at = Some(now);
        self.waiting.drain().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_whose_time_is_up_takes_the_open_ones_along_and_no_later_one() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let mut linger = Linger::new(Duration::from_millis(10));
        assert_eq!(linger.wait(0, at(0), at(0)), Some(at(10)));
        assert_eq!(linger.wait(1, at(9), at(9)), Some(at(19)));
        assert!(linger.release(at(9)).is_empty());

        assert_eq!(linger.wait(0, at(0), at(10)), None);
        assert!(linger.release(at(10)).contains(&1));
        assert_eq!(linger.wait(1, at(9), at(10)), None);
        assert_eq!(linger.wait(2, at(11), at(11)), Some(at(21)));
        assert!(linger.release(at(11)).is_empty());
    }
}
