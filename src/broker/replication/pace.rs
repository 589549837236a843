//! Keeps what a node sends to replicas that are being added within a rate. Pure.
//!
//! A sender pays after it has sent, and goes on once all that was sent up to then has been earned.
//! So senders take turns, whatever their shard, and a new rate applies at once to what is owed.

use std::time::{Duration, Instant};

/// How much unused time may be made up for, which covers the time that reading takes.
const BURST: Duration = Duration::from_millis(100);

/// Counts bytes from the node's start.
#[derive(Debug, Default)]
pub struct MovePace {
    sent: f64,
    earned: f64,
    updated: Option<Instant>,
}

/// A place in the queue of senders.
#[derive(Clone, Copy, Debug)]
pub struct Turn(f64);

impl MovePace {
    /// How much to send at a time, so that a low rate is not one long burst and a long silence.
    pub fn portion(bytes_per_second: Option<u64>) -> usize {
        bytes_per_second.map_or(usize::MAX, |rate| {
            (rate as f64 * BURST.as_secs_f64()) as usize
        })
    }

    pub fn pay(&mut self, bytes: usize, bytes_per_second: Option<u64>, now: Instant) -> Turn {
        self.earn(bytes_per_second, now);
        self.sent += bytes as f64;
        Turn(self.sent)
    }

    /// How long it is until `turn` at this rate, unless it has come.
    pub fn wait(
        &mut self,
        turn: Turn,
        bytes_per_second: Option<u64>,
        now: Instant,
    ) -> Option<Duration> {
        self.earn(bytes_per_second, now);
        let owed = turn.0 - self.earned;
        let rate = bytes_per_second.filter(|_| owed >= 1.0)?;
        Some(Duration::from_secs_f64(owed / rate as f64))
    }

    fn earn(&mut self, bytes_per_second: Option<u64>, now: Instant) {
        // Shards read the clock before they take their turns here.
        let before = self.updated.unwrap_or(now);
        self.updated = Some(before.max(now));
        let elapsed = now.saturating_duration_since(before);
        self.earned = bytes_per_second.map_or(self.sent, |rate| {
            let over = |time: Duration| rate as f64 * time.as_secs_f64();
            (self.earned + over(elapsed)).min(self.sent + over(BURST))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn senders_share_the_rate_in_turn_and_idle_time_is_not_saved_up() {
        let (mut pace, rate, start) = (MovePace::default(), Some(1000), Instant::now());
        pace.pay(0, rate, start);
        let now = start + 60 * SECOND;
        let turns = [1100, 2000].map(|bytes| pace.pay(bytes, rate, now));
        let mut waits = |now| turns.map(|turn| pace.wait(turn, rate, now));
        assert_eq!(waits(now), [Some(SECOND), Some(3 * SECOND)]);
        assert_eq!(waits(now + SECOND), [None, Some(2 * SECOND)]);
    }

    #[test]
    fn a_new_rate_applies_to_what_is_already_owed() {
        let (mut pace, now) = (MovePace::default(), Instant::now());
        let turn = pace.pay(8000, Some(1), now);
        assert_eq!(pace.wait(turn, Some(4000), now), Some(2 * SECOND));
        assert_eq!(pace.wait(turn, None, now), None);
        assert_eq!(pace.wait(turn, Some(1), now), None);
    }
}
