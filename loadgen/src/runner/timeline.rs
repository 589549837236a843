//! Cuts a run into intervals: one a sample for whoever watches, and at most about
//! [`MAX_INTERVALS`] for the results.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::clock::{nanos, seconds};
use super::meter::{histogram, merge};
use super::state::RunState;
use crate::results::{Completions, Interval};

const MAX_INTERVALS: u64 = 3600;

/// An interval that is still open.
struct Stretch {
    start_nanos: u64,
    produced: Histogram<u64>,
    consumed: Histogram<u64>,
}

impl Stretch {
    fn starting(start_nanos: u64) -> Self {
        Self {
            start_nanos,
            produced: histogram(),
            consumed: histogram(),
        }
    }

    fn ending(&self, end_nanos: u64) -> Interval {
        let to_the_millisecond = |nanos: u64| seconds(nanos - nanos % 1_000_000);
        Interval {
            start_seconds: to_the_millisecond(self.start_nanos),
            end_seconds: to_the_millisecond(end_nanos),
            produced: Completions::from_histogram(&self.produced),
            consumed: Completions::from_histogram(&self.consumed),
        }
    }
}

pub struct Timeline {
    pub sample_interval: Duration,
    samples_per_interval: u64,
    samples: u64,
    sampled_nanos: u64,
    open: Stretch,
    intervals: Vec<Interval>,
}

impl Timeline {
    pub fn new(state: &RunState, sample_interval: Duration) -> Self {
        let total = state.workload.warm_up + state.workload.duration;
        let samples = nanos(total) / nanos(sample_interval);
        Self {
            sample_interval,
            samples_per_interval: samples.div_ceil(MAX_INTERVALS).max(1),
            samples: 0,
            sampled_nanos: 0,
            open: Stretch::starting(0),
            intervals: Vec::new(),
        }
    }

    /// What has completed since the last sample.
    pub fn sample(&mut self, state: &RunState) -> Interval {
        let mut latest = Stretch::starting(self.sampled_nanos);
        self.sampled_nanos = state.clock.now();
        for mut meter in state.produced.meters() {
            meter.collect_recent(&mut latest.produced);
        }
        for mut meter in state.consumed.meters() {
            meter.collect_recent(&mut latest.consumed);
        }
        merge(&mut self.open.produced, &latest.produced);
        merge(&mut self.open.consumed, &latest.consumed);
        self.samples += 1;
        if self.samples.is_multiple_of(self.samples_per_interval) {
            self.intervals.push(self.open.ending(self.sampled_nanos));
            self.open = Stretch::starting(self.sampled_nanos);
        }
        latest.ending(self.sampled_nanos)
    }

    pub fn finish(mut self, state: &RunState) -> Vec<Interval> {
        self.samples_per_interval = 1;
        self.sample(state);
        self.intervals
    }
}
