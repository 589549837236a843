//! When each record is due at a set rate. Pure.
//!
//! The times follow from the rate alone, never from how the run is going: that is what makes the
//! load open-loop. Producers take turns, so that together they send evenly.

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    records_per_second: f64,
    producers: u64,
    producer: u64,
}

impl Schedule {
    pub fn new(records_per_second: f64, producers: u32, producer: u32) -> Self {
        Self {
            records_per_second,
            producers: producers.into(),
            producer: producer.into(),
        }
    }

    /// When this producer's `index`th record is due.
    pub fn due_nanos(&self, index: u64) -> u64 {
        let turn = index * self.producers + self.producer;
        (turn as f64 * 1e9 / self.records_per_second) as u64
    }

    /// How many of this producer's records are due before `nanos`.
    pub fn count_before(&self, nanos: u64) -> u64 {
        // An estimate that rounding cannot put too high, then the definition itself.
        let turns = (nanos as f64 / 1e9 * self.records_per_second) as u64;
        let mut count = (turns / self.producers).saturating_sub(2);
        while self.due_nanos(count) < nanos {
            count += 1;
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn producers_take_turns() {
        let due = |producer, index| Schedule::new(1000.0, 2, producer).due_nanos(index);
        let times = [due(0, 0), due(1, 0), due(0, 1), due(1, 1)];
        assert_eq!(times, [0, 1_000_000, 2_000_000, 3_000_000]);
    }

    #[test]
    fn a_rate_that_does_not_divide_a_second_does_not_drift_in_a_day() {
        let due = Schedule::new(300_000.0, 1, 0).due_nanos(300_000 * 86_400);
        assert!(due.abs_diff(86_400 * SECOND) <= 1);
    }

    #[test]
    fn the_producers_shares_add_up_to_the_rate() {
        let share = |producer| Schedule::new(1000.0, 7, producer).count_before(3 * SECOND);
        assert_eq!((0..7).map(share).sum::<u64>(), 3000);
        assert_eq!(Schedule::new(0.5, 1, 0).count_before(5 * SECOND), 3);
    }
}
