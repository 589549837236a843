//! A run's time, in nanoseconds since its warm-up began, and the part of it that is measured.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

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

    /// What `read` gives at the start of the measured time, and at its end.
    pub async fn read_around<T>(&self, read: impl Fn() -> T) -> (T, T) {
        self.wait_until(|measured| measured.start.min(measured.end))
            .await;
        let before = read();
        self.wait_until(|measured| measured.end).await;
        (before, read())
    }

    /// Looks again and again, since the end can be brought forward.
    async fn wait_until(&self, time: impl Fn(Range<u64>) -> u64) {
        while let left @ 1.. = time(self.measured()).saturating_sub(self.now()) {
            tokio::time::sleep(Duration::from_nanos(left).min(POLL_INTERVAL)).await;
        }
    }

    pub fn end_now(&self) {
        self.end_nanos.fetch_min(self.now(), Relaxed);
    }
}
