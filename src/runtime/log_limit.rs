//! Bounds the lines that clients and strangers can put in the log.

use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

use tracing::warn;

const LOG_BURST_LINES: u32 = 20;

/// Lets a burst of lines through, and then one for each interval.
pub struct LogLimit {
    interval: Duration,
    /// When the lines so far will have been paid for.
    settled_at: Cell<Instant>,
    skipped: Cell<u64>,
}

impl LogLimit {
    pub fn per_second(lines: u32) -> Self {
        Self {
            interval: Duration::from_secs(1) / lines,
            settled_at: Cell::new(Instant::now()),
            skipped: Cell::new(0),
        }
    }

    pub fn warn(&self, line: impl Display) {
        match self.admit(Instant::now()) {
            Some(0) => warn!("{line}"),
            Some(skipped) => warn!("{line} ({skipped} more were not logged)"),
            None => {}
        }
    }

    /// If a line may be logged, how many were skipped since the last.
    fn admit(&self, now: Instant) -> Option<u64> {
        let settled_at = self.settled_at.get().max(now) + self.interval;
        if settled_at > now + self.interval * LOG_BURST_LINES {
            self.skipped.update(|skipped| skipped + 1);
            return None;
        }
        self.settled_at.set(settled_at);
        Some(self.skipped.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_logged_once_a_second_with_a_count_of_the_rest() {
        let limit = LogLimit::per_second(1);
        let start = Instant::now();
        assert_eq!((0..100).filter_map(|_| limit.admit(start)).count(), 20);
        assert_eq!(limit.admit(start + limit.interval), Some(80));
        assert_eq!(limit.admit(start + limit.interval), None);
    }
}
