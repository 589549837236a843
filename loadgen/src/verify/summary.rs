//! A verification in words: a line as each fault starts and ends, and the summary.

use super::bank::BankReport;
use super::growth::{Change, REPLICAS, Share};
use super::report::{FaultReport, Report, StepReport};
use super::schedule::Kind;
use crate::units::{count, counted, figure, span};

pub fn fault(fault: &FaultReport) -> String {
    let nodes: Vec<String> = fault.nodes.iter().map(i32::to_string).collect();
    let whom = match (nodes.as_slice(), fault.hit_controller) {
        ([node], true) => format!("node {node}, the controller,"),
        ([node], false) => format!("node {node}"),
        _ => format!("nodes {}", nodes.join(", ")),
    };
    let (kind, outage) = (fault.kind.name(), span(fault.outage_seconds));
    format!("{kind} {whom} for {outage}")
}

pub fn recovery(fault: &FaultReport) -> String {
    let recovery = span_or_dash(fault.recovery_seconds);
    let pause = span_or_dash(fault.longest_pause_seconds);
    format!("  recovered in {recovery}; longest pause {pause}")
}

pub fn step(step: &StepReport) -> String {
    let node = step.node.unwrap_or_default();
    match step.change {
        Change::Join => format!("join node {node}"),
        Change::Replicate => format!("go to {REPLICAS} replicas"),
        Change::Replace => format!("kill and replace node {node}"),
        Change::Decommission => format!("decommission node {node}"),
    }
}

pub fn settled(step: &StepReport) -> String {
    let (time, pause) = (step.seconds, step.longest_pause_seconds);
    let (time, pause) = (span_or_dash(time), span_or_dash(pause));
    format!("  settled in {time}; longest pause {pause}")
}

pub fn render(report: &Report) -> String {
    let (faults, nodes) = (report.faults.len() as u64, counted(report.nodes, "node"));
    let what = match &report.steps {
        Some(steps) => format!("{} from {nodes}", counted(steps.len() as u64, "step")),
        None => format!("{} on {nodes}", counted(faults, "fault")),
    };
    let (time, seed) = (span(report.seconds), report.seed);
    let mut lines = vec![format!("{what} in {time}, with seed {seed}")];
    lines.extend(report.quota_bytes_per_second.map(|quota| {
        let quota = figure(quota / 1e6);
        format!("With mutual TLS, SASL, ACLs and a quota of {quota} MB/s each way on each node")
    }));
    lines.push(String::new());
    lines.extend(
        report
            .steps
            .as_deref()
            .map_or_else(|| pauses(report), steps),
    );
    lines.push(String::new());
    lines.extend(records(report));
    if report.fault_kinds.is_empty() && report.steps.is_none() {
        lines.push(total(
            "false failovers",
            report.false_failovers.len() as u64,
        ));
    }
    if let Some(bank) = &report.transactions {
        lines.push(String::new());
        lines.extend(transactions(report, bank));
    }
    lines.push(String::new());
    lines.extend(report.errors.iter().map(|error| format!("error: {error}")));
    lines.push(match (report.passed, &report.records) {
        (true, Some(records)) => format!(
            "Passed: {} came back once, intact and in order",
            counted(records.acknowledged, "acknowledged record")
        ),
        _ => format!(
            "FAILED. The same options with --seed {} repeat the faults",
            report.seed
        ),
    });
    let books = (report.transactions.as_ref()).and_then(|bank| bank.books.as_ref());
    if let Some(books) = books.filter(|_| report.passed) {
        let orders = counted(books.booked, "order");
        lines.push(format!("The books balance: {orders} booked exactly once"));
    }
    lines.extend((report.logs.iter()).map(|logs| format!("The nodes' logs are in {logs}")));
    lines.join("\n")
}

fn pauses(report: &Report) -> Vec<String> {
    let row = |name: &str, times: &str, longest: &str, controller: &str| {
        let row = format!("  {name:<10}{times:>6}{longest:>16}{controller:>22}");
        row.trim_end().to_owned()
    };
    let pauses = &report.longest_pause_seconds;
    let mut rows = vec![row(
        "fault",
        "times",
        "longest pause",
        "with the controller",
    )];
    for (kind, longest) in &pauses.by_kind {
        let faults = report.faults.iter().filter(|fault| fault.kind == *kind);
        let of_controller = (faults.clone().filter(|fault| fault.hit_controller))
            .filter_map(|fault| fault.longest_pause_seconds)
            .reduce(f64::max);
        let (times, of_controller) = (count(faults.count() as u64), span_or_dash(of_controller));
        rows.push(row(kind.name(), &times, &span(*longest), &of_controller));
    }
    rows.push(row("none", "", &span(pauses.without_fault), ""));
    rows.push(row("overall", "", &span(pauses.overall), ""));
    rows
}

fn steps(steps: &[StepReport]) -> Vec<String> {
    let row = |[name, time, pause, replicas, leaders]: [&str; 5]| {
        let row = format!("  {name:<24}{time:>12}{pause:>16}   {replicas:<20}{leaders}");
        row.trim_end().to_owned()
    };
    let titles = ["step", "settled in", "longest pause", "replicas", "leaders"];
    let rows = steps.iter().map(|it| {
        let by_node = |count: fn(&Share) -> usize| {
            let counts = it.shares.iter().map(|share| count(share).to_string());
            counts.collect::<Vec<_>>().join(" ")
        };
        row([
            &step(it),
            &span_or_dash(it.seconds),
            &span_or_dash(it.longest_pause_seconds),
            &by_node(|share| share.replicas),
            &by_node(|share| share.leaders),
        ])
    });
    std::iter::once(row(titles)).chain(rows).collect()
}

fn records(report: &Report) -> Vec<String> {
    let Some(records) = &report.records else {
        return vec!["  The records could not all be read back".into()];
    };
    let totals = [
        ("acknowledged", records.acknowledged),
        ("read back", records.read_back),
        ("failed deliveries", records.failed),
    ];
    let totals = totals.into_iter().chain(records.wrong.counts());
    totals.map(|(name, number)| total(name, number)).collect()
}

fn transactions(report: &Report, bank: &BankReport) -> Vec<String> {
    let kills = |fault: &&FaultReport| !matches!(fault.kind, Kind::Freeze | Kind::Stop);
    let killed = report.faults.iter().filter(kills);
    let replaced = (report.steps.iter().flatten()).filter(|it| it.change == Change::Replace);
    let nodes_killed = killed.map(|it| it.nodes.len()).sum::<usize>() + replaced.count();
    let (nodes_killed, tally) = (nodes_killed as u64, bank.tally);
    let totals = [
        ("committed", tally.committed),
        ("aborted", tally.aborted),
        ("cut short", tally.cut_short),
        ("nodes killed", nodes_killed),
        ("workers killed", tally.workers_killed),
        ("workers frozen", tally.workers_frozen),
        ("workers fenced", tally.workers_fenced),
    ];
    let mut lines = vec!["Transactions".to_owned()];
    lines.extend(totals.map(|(name, number)| total(name, number)));
    if let Some(books) = &bank.books {
        lines.push(total("orders booked", books.booked));
        lines.extend((books.wrong.counts()).map(|(name, number)| total(name, number)));
    } else {
        lines.push("  The ledger could not all be read again".into());
    }
    lines
}

fn total(name: &str, number: u64) -> String {
    format!("  {name:<18}{:>14}", count(number))
}

fn span_or_dash(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), span)
}
