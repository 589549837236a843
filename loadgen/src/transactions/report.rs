//! What a run of transactions measured, as text and as JSON. Its field names are the format.

use std::time::Duration;

use serde::Serialize;

use super::options::Plan;
use super::read::Read;
use super::write::{Course, Written};
use crate::audit::{Audit, Verdict};
use crate::error::Exit;
use crate::output::summary::{latency_rows, table};
use crate::results::{Header, Latency, Target};
use crate::runner::meter::{self, Meter};
use crate::units::{count, counted, figure, size, span};
use crate::workload::Acks;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    header: Header,
    target: Target,
    #[serde(flatten)]
    plan: Plan,
    replication_factor: usize,
    interrupted: bool,
    filled_topic: bool,
    measured_seconds: f64,
    /// In the measured time.
    commits: u64,
    commits_per_second: f64,
    commit_latency: Option<Latency>,
    transaction_latency: Option<Latency>,
    audit: Findings,
}

/// Over the whole run, warm-up included.
#[derive(Serialize)]
struct Findings {
    #[serde(flatten)]
    records: Audit,
    committed_transactions: u64,
    aborted_transactions: u64,
    aborted_records_seen: u64,
    stuck_partitions: u64,
}

impl Findings {
    fn new(written: Vec<Written>, read: Read) -> Self {
        let committed_transactions = written.iter().map(|it| it.committed).sum();
        let aborted_transactions = written.iter().map(|it| it.aborted).sum();
        let sent: Vec<_> = written.into_iter().map(|it| it.ledger).collect();
        let mut records = Audit::reconcile(Acks::All, &sent, &[read.ledger]);
        let stuck_partitions = read.closed.iter().filter(|closed| !**closed).count() as u64;
        if read.aborted_records + stuck_partitions > 0 {
            records.verdict = Verdict::Failed;
        }
        Self {
            records,
            committed_transactions,
            aborted_transactions,
            aborted_records_seen: read.aborted_records,
            stuck_partitions,
        }
    }

    fn summary(&self) -> String {
        let records = &self.records;
        if records.verdict == Verdict::Passed {
            return format!(
                "Audit passed: read_committed saw exactly the {} of {}\n  and nothing of {}",
                counted(records.acknowledged, "record"),
                counted(self.committed_transactions, "commit"),
                counted(self.aborted_transactions, "aborted transaction"),
            );
        }
        format!(
            "Audit FAILED: of {}, {} lost, {} duplicated, {} reordered, {} damaged\n  {} seen, {} stuck",
            counted(records.acknowledged, "committed record"),
            count(records.lost),
            count(records.duplicated),
            count(records.reordered),
            count(records.damaged),
            counted(self.aborted_records_seen, "aborted record"),
            counted(self.stuck_partitions, "partition"),
        )
    }
}

impl Report {
    pub fn new(
        target: Target,
        replication_factor: usize,
        course: &Course,
        written: Vec<Written>,
        read: Read,
    ) -> Self {
        let measured = course.measured();
        let seconds = Duration::from_nanos(measured.end.saturating_sub(measured.start));
        let commits: u64 = written.iter().map(|it| it.commit.measured_records).sum();
        let latency = |of: fn(&Written) -> &Meter| {
            let mut all = meter::histogram();
            (written.iter()).for_each(|it| meter::merge(&mut all, &of(it).measured_latency));
            Latency::from_histogram(&all)
        };
        Self {
            header: Header::new("ringwake-loadgen-transactions", 1),
            target,
            plan: course.plan.clone(),
            replication_factor,
            interrupted: course.stop.is_requested(),
            filled_topic: course.is_topic_full(),
            measured_seconds: seconds.as_secs_f64(),
            commits,
            commits_per_second: commits as f64 / seconds.as_secs_f64().max(1e-9),
            commit_latency: latency(|it| &it.commit),
            transaction_latency: latency(|it| &it.whole),
            audit: Findings::new(written, read),
        }
    }

    pub fn summary(&self) -> String {
        let (plan, workload) = (&self.plan, &self.plan.workload);
        let settings = format!(
            "{} for {}, {}, replication factor {}\nEach transaction has {} of {} over {}",
            counted(workload.producers, "transactional producer"),
            span(self.measured_seconds),
            counted(workload.partitions, "partition"),
            self.replication_factor,
            counted(plan.records_per_transaction, "record"),
            size(workload.value_bytes),
            counted(plan.partitions_per_transaction, "partition"),
        );
        let rates = [
            figure(self.commits_per_second),
            figure(self.commits_per_second * f64::from(plan.records_per_transaction)),
            count(self.commits),
        ];
        let headings = ["commits/s", "records/s", "commits"];
        let latencies = [
            ("commit", &self.commit_latency),
            ("transaction", &self.transaction_latency),
        ];
        let mut sections = vec![
            settings,
            table("Throughput", headings, [("committed", Some(rates))], 17).join("\n"),
            latency_rows(latencies).join("\n"),
            self.audit.summary(),
        ];
        if self.filled_topic {
            sections.push("warning: the run ended early, at --max-backlog".into());
        }
        sections.retain(|section| !section.is_empty());
        sections.join("\n\n")
    }

    pub fn exit(&self) -> Exit {
        match self.audit.records.verdict {
            Verdict::Passed if self.interrupted => Exit::Interrupted,
            Verdict::Passed => Exit::Success,
            _ => Exit::AuditFailed,
        }
    }
}
