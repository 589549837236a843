//! The outcome of a verification. Its field names are the JSON format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::bank::{BankReport, books};
use super::growth::{Change, Share, Step};
use super::history::{Findings, Wrong};
use super::options::Plan;
use super::schedule::Kind;
use super::secure::quota_bytes_per_second;
use crate::error::{Error, Exit};
use crate::results::Header;
use crate::workload::Workload;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    header: Header,
    pub seed: u64,
    pub nodes: u16,
    pub local_broker_arguments: Vec<String>,
    pub secure: bool,
    /// `None` without `--secure`.
    pub quota_bytes_per_second: Option<f64>,
    pub workload: Workload,
    pub fault_kinds: Vec<Kind>,
    pub passed: bool,
    pub interrupted: bool,
    pub seconds: f64,
    /// `None` if the run did not get to the end of the read-back.
    pub records: Option<Findings>,
    /// `None` without `--transactions`.
    pub transactions: Option<BankReport>,
    pub longest_pause_seconds: Pauses,
    pub faults: Vec<FaultReport>,
    /// `None` without `--grow`.
    pub steps: Option<Vec<StepReport>>,
    pub false_failovers: Vec<FalseFailover>,
    pub errors: Vec<String>,
    /// Where the nodes' logs were kept.
    pub logs: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Pauses {
    pub overall: f64,
    pub without_fault: f64,
    pub by_kind: BTreeMap<Kind, f64>,
}

#[derive(Serialize)]
pub struct FaultReport {
    pub at_seconds: f64,
    pub kind: Kind,
    pub nodes: Vec<i32>,
    pub hit_controller: bool,
    pub outage_seconds: f64,
    /// From the end of the outage. This and the next are `None` if the cluster never recovered.
    pub recovery_seconds: Option<f64>,
    pub longest_pause_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct StepReport {
    pub at_seconds: f64,
    pub change: Change,
    pub node: Option<i32>,
    /// Until the cluster was at rest. The rest is `None` or empty if it never was.
    pub seconds: Option<f64>,
    pub longest_pause_seconds: Option<f64>,
    pub shares: Vec<Share>,
}

impl StepReport {
    pub fn new(step: Step, at: Duration) -> Self {
        Self {
            at_seconds: at.as_secs_f64(),
            change: step.change,
            node: step.node,
            seconds: None,
            longest_pause_seconds: None,
            shares: Vec::new(),
        }
    }

    pub fn note_settled(&mut self, time: Duration, longest_pause: Duration, shares: &[Share]) {
        self.seconds = Some(time.as_secs_f64());
        self.longest_pause_seconds = Some(longest_pause.as_secs_f64());
        self.shares = shares.to_vec();
    }
}

#[derive(Serialize)]
pub struct FalseFailover {
    pub at_seconds: f64,
    pub what: String,
}

impl Report {
    pub fn new(plan: &Plan) -> Self {
        Self {
            header: Header::new("ringwake-loadgen-verify", 1),
            seed: plan.seed,
            nodes: plan.nodes,
            local_broker_arguments: Vec::new(),
            secure: plan.is_secure,
            quota_bytes_per_second: (plan.is_secure)
                .then(|| quota_bytes_per_second(&plan.workload)),
            workload: plan.workload.clone(),
            fault_kinds: plan.kinds.clone(),
            passed: false,
            interrupted: false,
            seconds: 0.0,
            records: None,
            transactions: None,
            longest_pause_seconds: Pauses::default(),
            faults: Vec::new(),
            steps: plan.grows.then(Vec::new),
            false_failovers: Vec::new(),
            errors: Vec::new(),
            logs: None,
        }
    }

    /// The longest pause of a stretch between faults.
    pub fn note_calm(&mut self, pause: Duration) {
        let pauses = &mut self.longest_pause_seconds;
        pauses.without_fault = pauses.without_fault.max(pause.as_secs_f64());
        pauses.overall = pauses.overall.max(pauses.without_fault);
    }

    pub fn note_fault(&mut self, fault: FaultReport) {
        let pauses = &mut self.longest_pause_seconds;
        if let Some(pause) = fault.longest_pause_seconds {
            let of_kind = pauses.by_kind.entry(fault.kind).or_default();
            *of_kind = of_kind.max(pause);
            pauses.overall = pauses.overall.max(pause);
        }
        self.faults.push(fault);
    }

    pub fn note_step(&mut self, step: StepReport) {
        let overall = &mut self.longest_pause_seconds.overall;
        *overall = overall.max(step.longest_pause_seconds.unwrap_or(0.0));
        self.steps.get_or_insert_default().push(step);
    }

    /// Gives the verdict. Wrong data matters more than whatever else went wrong.
    pub fn conclude(&mut self, mut errors: Vec<Error>) -> Exit {
        let bank = self.transactions.as_ref();
        if bank.is_some_and(|bank| bank.tally.committed == 0) {
            errors.push(Error::NothingCommitted);
        }
        let findings = bank.and_then(|bank| bank.books.as_ref());
        self.errors = errors.iter().map(Error::to_string).collect();
        let is_wrong = (self.records.iter()).any(|records| records.wrong != Wrong::default())
            || findings.is_some_and(|findings| findings.wrong != books::Wrong::default())
            || errors.iter().any(|error| error.exit() == Exit::AuditFailed)
            || !self.false_failovers.is_empty();
        self.passed = !is_wrong && errors.is_empty();
        match (is_wrong, self.passed, self.interrupted) {
            (true, ..) => Exit::AuditFailed,
            (_, false, _) => Exit::RunFailed,
            (.., true) => Exit::Interrupted,
            _ => Exit::Success,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::bank::Bank;
    use crate::verify::options::tests::plan;

    fn clean() -> Report {
        let mut report = Report::new(&plan("").unwrap());
        report.records = Some(Findings::default());
        report
    }

    #[test]
    fn only_a_run_with_nothing_wrong_passes() {
        assert_eq!(clean().conclude(vec![]), Exit::Success);

        let died = || vec![Error::LocalBroker("2 ended".into())];
        assert_eq!(clean().conclude(died()), Exit::RunFailed);

        let mut report = clean();
        report.records.as_mut().unwrap().wrong.vanished = 1;
        assert_eq!(report.conclude(died()), Exit::AuditFailed);

        let mut report = clean();
        report.false_failovers.push(FalseFailover {
            at_seconds: 1.0,
            what: "partition 0 went from node 1 to node 2".into(),
        });
        assert_eq!(report.conclude(vec![]), Exit::AuditFailed);
        assert!(!report.passed);
    }

    #[test]
    fn transactions_pass_only_with_a_commit_and_books_that_balance() {
        let exit = |committed, half_booked| {
            let mut bank = Bank::new(plan("--transactions").unwrap().bank.unwrap(), 1).report();
            bank.tally.committed = committed;
            bank.books.get_or_insert_default().wrong.half_booked = half_booked;
            let mut report = clean();
            report.transactions = Some(bank);
            report.conclude(vec![])
        };
        assert_eq!(exit(1, 0), Exit::Success);
        assert_eq!(exit(0, 0), Exit::RunFailed);
        assert_eq!(exit(1, 1), Exit::AuditFailed);
    }
}
