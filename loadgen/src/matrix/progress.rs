//! A matrix as it goes: a line for each finished run, and on a terminal a bar below them.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::{self, progress};
use crate::results::Run;
use crate::runner::Event;
use crate::units::{self, counted, figure};
use crate::workload::Workload;

pub struct Progress {
    /// Counts milliseconds of load. Hidden unless standard error is a terminal that can redraw.
    bar: ProgressBar,
    cells: usize,
    cell_duration: Duration,
    started_cells: usize,
    /// Where the bar stood when the current run began.
    run_start: Duration,
}

impl Progress {
    pub fn new(cells: usize, cell_duration: Duration) -> Self {
        let total = cell_duration * cells as u32;
        output::note(&format!(
            "Measuring {}, {} of load in all",
            counted(cells as u64, "cell"),
            units::span(total.as_secs_f64())
        ));
        let style =
            ProgressStyle::with_template("[{bar:40}] {percent}% after {elapsed}\n{wide_msg}");
        let bar = ProgressBar::new(total.as_millis() as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            cells,
            cell_duration,
            started_cells: 0,
            run_start: Duration::ZERO,
        }
    }

    pub fn start_cell(&mut self, workload: &Workload) {
        self.run_start = self.cell_duration * self.started_cells as u32;
        self.started_cells += 1;
        self.note(&format!(
            "[{}/{}] RF {}, acks={}, {}, {} records, codec {}",
            self.started_cells,
            self.cells,
            workload.replication_factor.unwrap_or_default(),
            workload.acks,
            counted(workload.partitions, "partition"),
            units::size(workload.value_bytes),
            workload.compression,
        ));
    }

    pub fn handle(&self, workload: &Workload, event: Event<'_>) {
        match event {
            Event::Step(_) | Event::Started { .. } => {}
            Event::Sampled { interval, .. } => {
                let elapsed = Duration::from_secs_f64(interval.end_seconds);
                let position = self.run_start + elapsed.min(workload.warm_up + workload.duration);
                self.bar.set_position(position.as_millis() as u64);
                self.bar.set_message(progress::figures(workload, interval));
            }
            Event::Stopping => self.note("Stopping after the audit; interrupt again to skip it"),
            Event::TopicLeftBehind { topic, error } => {
                self.note(&format!(
                    "warning: topic {topic} may be left behind: {error}"
                ));
            }
        }
    }

    pub fn finish_run(&mut self, run: &Run) {
        let workload = &run.workload;
        self.run_start += workload.warm_up + workload.duration;
        let megabytes = |records: f64| figure(records * workload.record_bytes() as f64 / 1e6);
        match (workload.records_per_second, &run.latency.end_to_end) {
            (None, _) => {
                let sustained = run.sustained_records_per_second().unwrap_or(0.0);
                self.note(&format!("  flat out: {} MB/s", megabytes(sustained)));
            }
            (Some(rate), Some(latency)) => self.note(&format!(
                "  at {} MB/s: end to end p50 {}, p99 {}{}",
                megabytes(rate),
                units::latency(latency.p50_us),
                units::latency(latency.p99_us),
                if run.held_its_rate() {
                    ""
                } else {
                    "; rate not held"
                },
            )),
            (Some(rate), None) => self.note(&format!("  at {} MB/s: no samples", megabytes(rate))),
        }
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| output::note(text));
    }
}
