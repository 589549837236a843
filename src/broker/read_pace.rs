//! Keeps consumers of old records from crowding out new ones. Unchecked, they take all of the drive
//! and the cores, so while producers are at work a shard spaces its reads from disk evenly.

use std::time::{Duration, Instant};

/// With fewer writes than this in a second, there is too little to hold up.
const BUSY_WRITES: u64 = 50;
/// Readers also get this many times what is written, so that several can catch up at any load.
const READ_PER_WRITTEN: u64 = 4;
/// Reads may run this far ahead of the pace. Those that wait come back when it has caught up, so
/// there is a moment in which a Fetch that never waits gets its turn too.
const BURST: Duration = Duration::from_millis(5);
const MAX_DEBT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct ReadPace {
    writes: u64,
    written_bytes: u64,
    /// `None` while reads are not held back.
    bytes_per_second: Option<u64>,
    next_read_at: Option<Instant>,
}

impl ReadPace {
    /// Takes note of a request or a frame of batches.
    pub fn handle_write(&mut self, bytes: usize) {
        self.writes += 1;
        self.written_bytes += bytes as u64;
    }

    /// Sets the pace of the next second by the last.
    pub fn handle_second(&mut self, least_bytes_per_second: u64) {
        let earned = READ_PER_WRITTEN * std::mem::take(&mut self.written_bytes);
        let is_busy = std::mem::take(&mut self.writes) >= BUSY_WRITES;
        self.bytes_per_second = is_busy.then(|| least_bytes_per_second.saturating_add(earned));
    }

    /// Whether producers were at work in the last second.
    pub fn is_busy(&self) -> bool {
        self.bytes_per_second.is_some()
    }

    /// When to come back, if a read would be too early now.
    pub fn wait(&self, now: Instant) -> Option<Instant> {
        self.next_read_at.filter(|&at| at > now + BURST)
    }

    /// Takes note of a read. One that could not wait may overdraw the pace.
    pub fn handle_read(&mut self, bytes: usize, now: Instant) {
        self.next_read_at = self.bytes_per_second.map(|rate| {
            let start = self
                .next_read_at
                .map_or(now, |at| at.clamp(now, now + MAX_DEBT));
            start + Duration::from_secs_f64(bytes as f64 / rate as f64)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_ms(pace: &mut ReadPace, now: Instant) -> [u128; 3] {
        [1000; 3].map(|bytes| {
            let wait = pace.wait(now).map_or(0, |at| (at - now).as_millis());
            pace.handle_read(bytes, now);
            wait
        })
    }

    #[test]
    fn reads_are_spaced_only_beside_many_writes_and_less_the_more_those_bring() {
        let (mut pace, start) = (ReadPace::default(), Instant::now());
        let mut now = start;
        let mut after_second_of = |writes, bytes| {
            (0..writes).for_each(|_| pace.handle_write(bytes));
            pace.handle_second(4000);
            now += Duration::from_secs(1);
            waits_ms(&mut pace, now)
        };
        assert_eq!(after_second_of(10, 0), [0; 3]);
        assert_eq!(after_second_of(100, 0), [0, 250, 500]);
        assert_eq!(after_second_of(100, 10), [0, 125, 250]);
        assert_eq!(after_second_of(0, 0), [0; 3]);
    }

    #[test]
    fn reads_that_could_not_wait_hold_the_others_up_only_so_long() {
        let (mut pace, now) = (ReadPace::default(), Instant::now());
        (0..100).for_each(|_| pace.handle_write(0));
        pace.handle_second(1000);
        assert_eq!(waits_ms(&mut pace, now), [0, 1000, 1500]);
    }
}
