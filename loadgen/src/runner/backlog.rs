//! Keeps the topic from outgrowing its limit: producers draw on an allowance that only trimming
//! renews. If consumers or the trimmer stall, the allowance runs out and producers wait.
//!
//! It is renewed from what the topic is found to hold, so records that were sent and never stored
//! do not use it up for good. Those still on their way are missed, so the topic can exceed the
//! limit by the producers' buffers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Backlog {
    capacity_records: u64,
    drawn: AtomicU64,
    allowed: AtomicU64,
}

impl Backlog {
    pub fn new(capacity_records: u64) -> Self {
        Self {
            capacity_records,
            drawn: AtomicU64::new(0),
            allowed: AtomicU64::new(capacity_records),
        }
    }

    /// Takes leave to send up to `wanted` records, and says how many that is.
    pub fn draw(&self, wanted: u64) -> u64 {
        let mut granted = 0;
        let _ = self.drawn.fetch_update(Relaxed, Relaxed, |drawn| {
            granted = wanted.min(self.allowed.load(Relaxed).saturating_sub(drawn));
            Some(drawn + granted)
        });
        granted
    }

    pub fn drawn(&self) -> u64 {
        self.drawn.load(Relaxed)
    }

    /// The topic held `held` records at some time after [`Self::drawn`] gave `drawn_before`.
    pub fn renew(&self, drawn_before: u64, held: u64) {
        let room = self.capacity_records.saturating_sub(held);
        (self.allowed).store(drawn_before.saturating_add(room), Relaxed);
    }

    /// Whether to trim at once, so that producers need not wait.
    pub fn is_running_low(&self) -> bool {
        self.allowed.load(Relaxed).saturating_sub(self.drawn()) <= self.capacity_records / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn producers_stop_at_the_limit_until_something_is_trimmed() {
        let backlog = Backlog::new(100);
        assert_eq!([60, 60, 60].map(|wanted| backlog.draw(wanted)), [60, 40, 0]);
        assert!(backlog.is_running_low());
        backlog.renew(backlog.drawn(), 100);
        assert_eq!(backlog.draw(60), 0);
        backlog.renew(backlog.drawn(), 70);
        assert_eq!(backlog.draw(60), 30);
    }

    #[test]
    fn records_that_never_reached_the_topic_take_no_room() {
        let backlog = Backlog::new(100);
        backlog.draw(100);
        backlog.renew(backlog.drawn(), 0);
        assert!(!backlog.is_running_low());
        assert_eq!(backlog.draw(500), 100);
    }
}
