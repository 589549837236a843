//! Decides which denials are logged, since a client can cause any number.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(1);
const MAX_LINES_PER_WINDOW: u32 = 10;

#[derive(Default)]
pub struct DenialPace {
    window_end: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl DenialPace {
    /// `Some` if this one is to be logged, with how many were not since the last that was.
    pub fn handle_denial(&mut self, now: Instant) -> Option<u64> {
        if self.window_end.is_none_or(|end| now >= end) {
            (self.window_end, self.lines) = (Some(now + WINDOW), 0);
        }
        if self.lines == MAX_LINES_PER_WINDOW {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.unlogged))
    }
}
