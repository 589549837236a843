//! How long to wait before trying again.

use std::time::Duration;

use super::Error;
use crate::protocol::ErrorCode;

const FIRST_FOR_MARKERS: Duration = Duration::from_millis(1);
const FIRST: Duration = Duration::from_millis(10);
/// Short, because after a failover it adds to the pause that users see.
const LONGEST: Duration = Duration::from_millis(200);

/// A delay that doubles with each failure in a row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    last: Duration,
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        self.last
    }

    /// Starts lower if the last transaction's markers are in the way, which are soon written.
    pub fn next_after(&mut self, error: &Error) -> Duration {
        if error.code() != Some(ErrorCode::CONCURRENT_TRANSACTIONS) {
            return self.next();
        }
        self.last = (self.last * 3 / 2).clamp(FIRST_FOR_MARKERS, LONGEST);
        self.last
    }

    /// For connections: many clients lose a broker together, and should not return together.
    pub fn next_with_jitter(&mut self) -> Duration {
        self.next().mul_f32(0.75 + fastrand::f32() / 2.0)
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
