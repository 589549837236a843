//! A run's time, in nanoseconds since its warm-up began, and the part of it that is measured.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

pub struct Clock {
    origin: Instant,
    origin_unix_ms: u64,
    measure_from_nanos: u64,
    end_nanos: AtomicU64,
}

pub const fn nanos(duration: Duration) -> u64 {
    duration.as_secs() * 1_000_000_000 + duration.subsec_nanos() as u64
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl Clock {
    pub fn start(warm_up: Duration, duration: Duration) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            origin: Instant::now(),
            origin_unix_ms: since_epoch.as_millis() as u64,
            measure_from_nanos: nanos(warm_up),
            end_nanos: AtomicU64::new(nanos(warm_up + duration)),
        }
    }

    pub fn now(&self) -> u64 {
        self.at(Instant::now())
    }

    pub fn at(&self, instant: Instant) -> u64 {
        nanos(instant.saturating_duration_since(self.origin))
    }

    pub fn unix_ms(&self, nanos: u64) -> u64 {
        self.origin_unix_ms + nanos / 1_000_000
    }

    /// No record is due from its end on. It is empty if the run ended during the warm-up.
    pub fn measured(&self) -> Range<u64> {
        self.measure_from_nanos..self.end_nanos.load(Relaxed)
    }

    pub fn end_now(&self) {
        self.end_nanos.fetch_min(self.now(), Relaxed);
    }
}
