//! Counts and times completed records. Pure.
//!
//! Throughput counts what *completed* in the measured time. Latency counts what was *due* in it,
//! however late it completed, so a stall at the very end still shows.

use std::ops::Range;

use hdrhistogram::Histogram;

/// Latencies in microseconds, to three significant digits. It grows to fit the largest.
pub fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three digits are supported")
}

pub fn record(histogram: &mut Histogram<u64>, due_nanos: u64, done_nanos: u64) {
    let micros = done_nanos.saturating_sub(due_nanos).div_ceil(1000);
    histogram.record(micros).expect("the histogram grows");
}

pub fn merge(into: &mut Histogram<u64>, from: &Histogram<u64>) {
    into.add(from).expect("the histogram grows");
}

pub struct Meter {
    pub measured_records: u64,
    pub measured_latency: Histogram<u64>,
    /// Everything since it was last collected, measured or not.
    recent: Histogram<u64>,
}

impl Meter {
    pub fn new() -> Self {
        Self {
            measured_records: 0,
            measured_latency: histogram(),
            recent: histogram(),
        }
    }

    pub fn handle_completion(&mut self, measured: &Range<u64>, due_nanos: u64, done_nanos: u64) {
        record(&mut self.recent, due_nanos, done_nanos);
        if measured.contains(&due_nanos) {
            record(&mut self.measured_latency, due_nanos, done_nanos);
        }
        self.measured_records += u64::from(measured.contains(&done_nanos));
    }

    pub fn collect_recent(&mut self, into: &mut Histogram<u64>) {
        merge(into, &self.recent);
        self.recent.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEASURED: Range<u64> = 100_000..200_000;

    #[test]
    fn a_warm_up_record_that_completes_later_adds_throughput_but_no_latency() {
        let mut meter = Meter::new();
        meter.handle_completion(&MEASURED, 50_000, 150_000);
        assert_eq!(meter.measured_records, 1);
        assert!(meter.measured_latency.is_empty());
    }

    #[test]
    fn a_stall_past_the_end_adds_its_whole_latency_but_no_throughput() {
        let mut meter = Meter::new();
        meter.handle_completion(&MEASURED, 199_000, 999_000);
        assert_eq!(meter.measured_records, 0);
        assert_eq!(meter.measured_latency.max(), 800);
    }
}
