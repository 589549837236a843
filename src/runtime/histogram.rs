//! Counts durations in fixed buckets, so that recording one allocates nothing and those of
//! different shards and nodes can be added up.

use std::ops::AddAssign;
use std::time::Duration;

const MICROSECOND: u64 = 1_000;
const MILLISECOND: u64 = 1_000 * MICROSECOND;
const SECOND: u64 = 1_000 * MILLISECOND;

/// The longest that each bucket takes. A last one takes the rest.
const BOUNDS_NANOS: [u64; 19] = [
    20 * MICROSECOND,
    50 * MICROSECOND,
    100 * MICROSECOND,
    200 * MICROSECOND,
    500 * MICROSECOND,
    MILLISECOND,
    2 * MILLISECOND,
    5 * MILLISECOND,
    10 * MILLISECOND,
    20 * MILLISECOND,
    50 * MILLISECOND,
    100 * MILLISECOND,
    200 * MILLISECOND,
    500 * MILLISECOND,
    SECOND,
    2 * SECOND,
    5 * SECOND,
    10 * SECOND,
    30 * SECOND,
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; BOUNDS_NANOS.len() + 1],
    /// Not in 64 bits of nanoseconds, which many thousands of waiting requests fill in days.
    sum: Duration,
}

impl Histogram {
    pub fn bounds_seconds() -> impl Iterator<Item = f64> {
        BOUNDS_NANOS.iter().map(|&it| it as f64 / SECOND as f64)
    }

    #[inline]
    pub fn record(&mut self, time: Duration) {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.counts[BOUNDS_NANOS.partition_point(|&bound| bound < nanos)] += 1;
        self.sum = self.sum.saturating_add(time);
    }

    /// Of each bucket alone. There is one more than there are bounds.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum(&self) -> Duration {
        self.sum
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count += more;
        }
        self.sum = self.sum.saturating_add(other.sum);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket_of(time: Duration) -> usize {
        let mut histogram = Histogram::default();
        histogram.record(time);
        histogram.counts().iter().position(|&it| it == 1).unwrap()
    }

    #[test]
    fn a_bound_belongs_to_its_own_bucket_and_the_last_takes_everything() {
        assert_eq!(bucket_of(Duration::ZERO), 0);
        for (bucket, bound) in BOUNDS_NANOS.into_iter().enumerate() {
            assert_eq!(bucket_of(Duration::from_nanos(bound)), bucket);
            assert_eq!(bucket_of(Duration::from_nanos(bound + 1)), bucket + 1);
        }
        assert_eq!(bucket_of(Duration::MAX), BOUNDS_NANOS.len());
    }

    #[test]
    fn adding_is_the_same_as_recording_in_one() {
        let [mut even, mut odd, mut all] = <[Histogram; 3]>::default();
        for number in 0..100 {
            let time = Duration::from_micros(number * number * number);
            [&mut even, &mut odd][number as usize % 2].record(time);
            all.record(time);
        }
        even += &odd;
        assert_eq!(even, all);
        assert_eq!((all.count(), all.sum().as_micros()), (100, 24_502_500));
    }
}
