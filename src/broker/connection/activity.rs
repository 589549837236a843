//! Tells how long a connection has been waiting for its client, with no clock on the hot path.

use std::cell::Cell;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Activity {
    /// Not so while a quota, or a lack of memory, holds the connection back.
    pub awaits_request: Cell<bool>,
    pub is_writing: Cell<bool>,
    /// The first look since bytes last moved.
    quiet_since: Cell<Option<Instant>>,
}

impl Activity {
    pub fn note_transfer(&self) {
        self.quiet_since.set(None);
    }

    /// Never too long, and too short by at most the time between two calls.
    pub fn idle_time(&self, now: Instant, has_requests: bool) -> Duration {
        let awaits_client = self.is_writing.get() || (self.awaits_request.get() && !has_requests);
        let since = self.quiet_since.get().unwrap_or(now);
        self.quiet_since.set(awaits_client.then_some(since));
        match awaits_client {
            true => now - since,
            false => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unbroken_waiting_for_the_client_is_idle() {
        let (activity, start) = (Activity::default(), Instant::now());
        let idle_at = |second, has_requests| {
            let now = start + Duration::from_secs(second);
            activity.idle_time(now, has_requests).as_secs()
        };
        assert_eq!([idle_at(0, false), idle_at(5, false)], [0, 0], "throttled");
        activity.awaits_request.set(true);
        assert_eq!([idle_at(6, true), idle_at(9, true)], [0, 0], "being served");
        assert_eq!([idle_at(10, false), idle_at(13, false)], [0, 3]);
        activity.note_transfer();
        assert_eq!([idle_at(14, false), idle_at(15, false)], [0, 1]);
        activity.note_transfer();
        activity.is_writing.set(true);
        assert_eq!([idle_at(16, true), idle_at(20, true)], [0, 4], "not read");
    }
}
