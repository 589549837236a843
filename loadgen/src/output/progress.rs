//! A run as it goes: a bar that is redrawn on a terminal, and a line a second anywhere else.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::note;
use crate::results::{Completions, Interval};
use crate::runner::{Event, Phase};
use crate::units;
use crate::workload::{Acks, Workload};

pub struct Progress {
    /// Hidden unless standard error is a terminal that can redraw.
    bar: ProgressBar,
    workload: Workload,
}

impl Progress {
    pub fn new(workload: &Workload) -> Self {
        let total = workload.warm_up + workload.duration;
        let planned = units::span(total.as_secs_f64());
        let template =
            format!("{{prefix:<9}} [{{bar:40}}] {{percent}}% of {planned}\n{{wide_msg}}");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let bar = ProgressBar::new(total.as_millis() as u64)
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            workload: workload.clone(),
        }
    }

    pub fn handle(&self, event: Event<'_>) {
        match event {
            Event::Step(step) => self.note(step),
            Event::Started { topic } => {
                self.note(&format!("Running on topic {topic}"));
                self.bar.set_prefix(match self.workload.warm_up {
                    Duration::ZERO => name(Phase::Measuring),
                    _ => name(Phase::WarmingUp),
                });
            }
            Event::Sampled { phase, interval } if self.bar.is_hidden() => {
                let (time, figures) = (interval.end_seconds, figures(&self.workload, interval));
                note(&format!("{time:>4.0} s {:<9}{figures}", name(phase)));
            }
            Event::Sampled { phase, interval } => {
                self.bar.set_prefix(name(phase));
                self.bar.set_position((interval.end_seconds * 1e3) as u64);
                self.bar.set_message(figures(&self.workload, interval));
            }
            Event::Stopping => self.note("Stopping after the audit; interrupt again to skip it"),
            Event::TopicLeftBehind { topic, error } => {
                self.note(&format!(
                    "warning: topic {topic} may be left behind: {error}"
                ));
            }
        }
    }

    fn note(&self, text: &str) {
        self.bar.suspend(|| note(text));
    }
}

/// The throughput and latency of an interval, in columns.
pub fn figures(workload: &Workload, interval: &Interval) -> String {
    // What was only written to a socket says little about the broker.
    let counted = match workload.acks {
        Acks::None if workload.consumers > 0 => interval.consumed,
        _ => interval.produced,
    };
    let seconds = (interval.end_seconds - interval.start_seconds).max(0.001);
    let rate = counted.map_or(0, |counted| counted.records) as f64 / seconds;
    let mut text = format!(
        "{:>7} MB/s {:>10} records/s",
        units::figure(rate * workload.record_bytes() as f64 / 1e6),
        units::count(rate.round() as u64)
    );
    let p99 = |completions: Option<Completions>| {
        completions.map_or("-".into(), |completions| units::latency(completions.p99_us))
    };
    if workload.acks != Acks::None {
        text += &format!("  ack p99 {:>7}", p99(interval.produced));
    }
    if workload.consumers > 0 {
        text += &format!("  end to end p99 {:>7}", p99(interval.consumed));
    }
    text
}

fn name(phase: Phase) -> &'static str {
    match phase {
        Phase::WarmingUp => "warm-up",
        Phase::Measuring => "measuring",
        Phase::Finishing => "finishing",
    }
}
