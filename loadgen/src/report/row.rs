//! One cell of a matrix, or one lone run, and what may honestly be said of it. Pure.

use crate::audit::Verdict;
use crate::results::{Latency, Run};
use crate::units::{count, counted, figure};
use crate::workload::{Acks, Workload};

/// A percentile with fewer samples than this beyond it is little more than the maximum.
const SAMPLES_BEYOND: f64 = 10.0;
const RATE_NOT_HELD: &str = "rate not held";
const NOT_PACED: &str = "not paced";

/// Whether there are enough samples to estimate a quantile.
pub fn supports(samples: u64, quantile: f64) -> bool {
    samples as f64 >= (SAMPLES_BEYOND / (1.0 - quantile)).round()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Acknowledgement,
    EndToEnd,
}

pub struct Row<'a> {
    /// Which of the report's sources it came from.
    pub source: usize,
    pub workload: &'a Workload,
    pub replication_factor: usize,
    pub flat_out: Option<&'a Run>,
    /// Where its latency comes from: a run at a set rate, unless it is a lone flat-out run.
    pub timed: Option<&'a Run>,
    pub failure: Option<&'a str>,
}

/// Something a reader must know before trusting a row.
pub struct Caveat {
    pub brief: &'static str,
    pub detail: String,
}

impl Caveat {
    /// Whether the throughput stands regardless.
    pub fn is_of_latency(&self) -> bool {
        [RATE_NOT_HELD, NOT_PACED].contains(&self.brief)
    }
}

impl<'a> Row<'a> {
    pub fn lone(source: usize, run: &'a Run) -> Self {
        Self {
            source,
            workload: &run.workload,
            replication_factor: run.replication_factor,
            flat_out: run.workload.records_per_second.is_none().then_some(run),
            timed: Some(run),
            failure: None,
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &'a Run> + use<'a> {
        let paced = self.timed.filter(|_| self.paced_rate().is_some());
        self.flat_out.into_iter().chain(paced)
    }

    /// Sustainable records a second.
    pub fn throughput(&self) -> Option<f64> {
        self.flat_out?.sustained_records_per_second()
    }

    /// The records a second at which latency was measured.
    pub fn paced_rate(&self) -> Option<f64> {
        self.timed?.workload.records_per_second
    }

    pub fn megabytes(&self, records: f64) -> f64 {
        records * self.workload.record_bytes() as f64 / 1e6
    }

    pub fn latency(&self, measure: Measure) -> Option<&'a Latency> {
        let latencies = &self.timed?.latency;
        match measure {
            Measure::Acknowledgement => latencies.acknowledgement.as_ref(),
            Measure::EndToEnd => latencies.end_to_end.as_ref(),
        }
    }

    /// The worst verdict of its runs.
    pub fn verdict(&self) -> Option<Verdict> {
        let verdicts = self.runs().map(|run| run.audit.verdict);
        verdicts.max_by_key(|verdict| match verdict {
            Verdict::Passed => 0,
            Verdict::Unchecked => 1,
            Verdict::Inconclusive => 2,
            Verdict::Failed => 3,
        })
    }

    /// The gravest first, and each kind once.
    pub fn caveats(&self) -> Vec<Caveat> {
        let of_a_run = |find: fn(&Run) -> Option<String>| self.runs().find_map(find);
        let found = [
            ("failed", self.failure.map(str::to_owned)),
            ("audit failed", of_a_run(audit_faults)),
            ("audit inconclusive", of_a_run(audit_overflow)),
            ("records failed", of_a_run(failed_records)),
            ("records dropped", of_a_run(dropped_records)),
            ("replicas fell behind", of_a_run(lagging_replicas)),
            (RATE_NOT_HELD, of_a_run(missed_rate)),
            ("interrupted", of_a_run(interruption)),
            (NOT_PACED, self.timed.and_then(unpaced_latency)),
        ];
        let caveat =
            |(brief, detail): (_, Option<_>)| detail.map(|detail| Caveat { brief, detail });
        found.into_iter().filter_map(caveat).collect()
    }
}

fn audit_faults(run: &Run) -> Option<String> {
    let audit = &run.audit;
    (audit.verdict == Verdict::Failed).then(|| {
        format!(
            "of {} sent, {} arrived, with {} lost, {} duplicated, {} reordered and {} damaged",
            counted(audit.sent, "record"),
            count(audit.received),
            count(audit.lost),
            count(audit.duplicated),
            count(audit.reordered),
            count(audit.damaged),
        )
    })
}

fn audit_overflow(run: &Run) -> Option<String> {
    (run.audit.verdict == Verdict::Inconclusive)
        .then(|| "the records had more gaps than the audit can track".into())
}

fn failed_records(run: &Run) -> Option<String> {
    let cause = run.first_failure.as_ref()?;
    let failed = counted(run.audit.failed, "record");
    Some(format!(
        "the figures leave out {failed}; the first: {cause}"
    ))
}

fn dropped_records(run: &Run) -> Option<String> {
    let audit = &run.audit;
    let is_unacknowledged = run.workload.acks == Acks::None && run.consumed.is_some();
    (is_unacknowledged && audit.received < audit.sent).then(|| {
        let (arrived, sent) = (count(audit.received), counted(audit.sent, "record"));
        format!("{arrived} of {sent} arrived, which acks=0 allows")
    })
}

fn lagging_replicas(run: &Run) -> Option<String> {
    let (fewest, all) = (run.fewest_in_sync_replicas?, run.replication_factor);
    (fewest < all).then(|| format!("a partition had only {fewest} of its {all} replicas in sync"))
}

fn missed_rate(run: &Run) -> Option<String> {
    let rate = run.workload.records_per_second?;
    let reached = run.sustained_records_per_second().unwrap_or(0.0);
    let mut detail = format!("{} of {} records/s", figure(reached), figure(rate));
    if run.unsent_records > 0 {
        let unsent = counted(run.unsent_records, "record");
        detail += &format!("; the latency leaves out {unsent} that could not be sent");
    }
    (!run.held_its_rate()).then_some(detail)
}

fn interruption(run: &Run) -> Option<String> {
    run.interrupted
        .then(|| "it measured for less than the planned time".into())
}

fn unpaced_latency(run: &Run) -> Option<String> {
    (run.workload.records_per_second.is_none())
        .then(|| "flat out, latency is mostly time spent in the producer's full buffer".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Throughput;
    use crate::results::tests::golden;

    fn briefs(change: impl FnOnce(&mut Run)) -> Vec<&'static str> {
        let mut run = golden().runs.remove(0);
        change(&mut run);
        let caveats = Row::lone(0, &run).caveats();
        caveats.iter().map(|caveat| caveat.brief).collect()
    }

    #[test]
    fn p99_99_takes_a_hundred_thousand_samples() {
        assert!(supports(100_000, 0.9999));
        assert!(!supports(99_999, 0.9999));
        assert!(supports(1_000, 0.99));
    }

    #[test]
    fn a_sound_run_has_no_caveats() {
        assert!(briefs(|_| {}).is_empty());
    }

    #[test]
    fn a_rate_that_was_sent_but_not_read_back_was_not_held() {
        let slow_reader = |run: &mut Run| run.consumed = Some(Throughput::new(400, 1032, 1.0));
        assert_eq!(briefs(slow_reader), ["rate not held"]);
        assert_eq!(briefs(|run| run.unsent_records = 1), ["rate not held"]);
    }

    #[test]
    fn a_figure_reached_without_every_replica_says_so() {
        let shrunk = |run: &mut Run| {
            run.replication_factor = 3;
            run.fewest_in_sync_replicas = Some(2);
        };
        assert_eq!(briefs(shrunk), ["replicas fell behind"]);
    }

    #[test]
    fn with_acks_0_throughput_is_what_arrived() {
        let mut run = golden().runs.remove(0);
        run.workload.acks = Acks::None;
        run.workload.records_per_second = None;
        run.consumed = Some(Throughput::new(200, 1032, 1.0));
        assert_eq!(Row::lone(0, &run).throughput(), Some(200.0));
        run.consumed = None;
        assert_eq!(Row::lone(0, &run).throughput(), None);
    }
}
