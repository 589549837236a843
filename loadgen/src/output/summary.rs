//! A finished run as text, within 80 columns where the figures allow. Pure.

use crate::audit::{Audit, MAX_HOLES, Verdict};
use crate::results::{BacklogRates, BrokerUsage, Latency, Results, Run, Throughput};
use crate::units::{count, counted, figure, latency, size, span};
use crate::workload::Acks;

pub fn render(results: &Results) -> String {
    let mut sections: Vec<String> = results.runs.iter().map(render_run).collect();
    if let Some(rates) = &results.backlog {
        let headings = ["LIVE TRAFFIC ALONE", "LIVE TRAFFIC BESIDE THE DRAIN"];
        for (section, heading) in sections.iter_mut().zip(headings) {
            section.insert_str(0, &format!("{heading}\n"));
        }
        sections.push(backlog(rates, &results.runs).join("\n"));
    }
    sections.join("\n\n")
}

fn backlog(rates: &BacklogRates, runs: &[Run]) -> Vec<String> {
    let cells = |drained: Option<Throughput>, live: Option<&Run>| {
        let p99 = |of: &Option<Latency>| Some(latency(of.as_ref()?.p99_us));
        let cells = [
            drained.map(|drained| figure(drained.bytes_per_second / 1e6)),
            live.and_then(|run| p99(&run.latency.acknowledgement)),
            live.and_then(|run| p99(&run.latency.end_to_end)),
        ];
        cells.map(|cell| cell.unwrap_or("-".into()))
    };
    let rows = [
        ("drain alone", Some(cells(Some(rates.drain_alone), None))),
        ("live alone", Some(cells(None, runs.first()))),
        (
            "together",
            runs.get(1).map(|run| cells(run.drained, Some(run))),
        ),
    ];
    let mut lines = vec![format!(
        "BACKLOG of {}, filled at {} MB/s, {}",
        size(rates.backlog.bytes),
        figure(rates.fill.bytes_per_second / 1e6),
        counted(rates.backlog.readers, "reader")
    )];
    lines.extend(table(
        "",
        ["drained MB/s", "acknowledged p99", "end to end p99"],
        rows,
        17,
    ));
    lines
}

fn render_run(run: &Run) -> String {
    let sections = [
        settings(run),
        throughput_table(run),
        latency_table(run),
        usage_table(run.broker_usage),
        audit(&run.audit, run.workload.acks),
        warnings(run),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    let sections: Vec<String> = sections.map(|lines| lines.join("\n")).collect();
    sections.join("\n\n")
}

fn settings(run: &Run) -> Vec<String> {
    let workload = &run.workload;
    let pace = match workload.records_per_second {
        Some(rate) => format!("{} records/s", figure(rate)),
        None => "Flat out".into(),
    };
    let keys = match workload.keys {
        0 => "no keys".into(),
        keys => counted(keys, "key"),
    };
    let mut lines = vec![
        format!(
            "{pace} for {}, {}, {}, {}",
            span(run.measured_seconds),
            counted(workload.producers, "producer"),
            counted(workload.consumers, "consumer"),
            counted(workload.partitions, "partition"),
        ),
        format!(
            "{} values, {keys}, {} batches, linger {}, compression {}",
            size(workload.value_bytes),
            size(workload.batch_bytes),
            span(workload.linger.as_secs_f64()),
            workload.compression,
        ),
        format!(
            "acks={}, replication factor {}",
            workload.acks, run.replication_factor
        ),
    ];
    if let Some(records) = workload.in_flight_records {
        lines[2] += &format!(", {} in flight each", counted(records, "record"));
    }
    for (name, value) in &workload.topic_settings {
        lines[2] += &format!(", {name}={value}");
    }
    lines
}

/// Nothing if there are no rows.
pub fn table<const COLUMNS: usize>(
    title: &str,
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = (&'static str, Option<[String; COLUMNS]>)>,
    width: usize,
) -> Vec<String> {
    let line = |label: &str, cells: [String; COLUMNS]| {
        let cells = cells.map(|cell| format!(" {cell:>width$}"));
        format!("{label:<14}{}", cells.concat())
    };
    let mut lines: Vec<String> = (rows.into_iter())
        .filter_map(|(label, cells)| Some(line(&format!("  {label}"), cells?)))
        .collect();
    if !lines.is_empty() {
        lines.insert(0, line(title, headings.map(String::from)));
    }
    lines
}

fn throughput_table(run: &Run) -> Vec<String> {
    if run.measured_seconds == 0.0 {
        return Vec::new();
    }
    let cells = |throughput: Throughput| {
        [
            figure(throughput.bytes_per_second / 1e6),
            figure(throughput.records_per_second),
            count(throughput.records),
        ]
    };
    let produced = match run.workload.acks {
        Acks::None => "sent",
        _ => "acknowledged",
    };
    let rows = [
        (produced, Some(cells(run.produced))),
        ("read back", run.consumed.map(cells)),
    ];
    table("Throughput", ["MB/s", "records/s", "records"], rows, 17)
}

fn latency_table(run: &Run) -> Vec<String> {
    latency_rows([
        ("send lag", &run.latency.send_lag),
        ("acknowledged", &run.latency.acknowledgement),
        ("end to end", &run.latency.end_to_end),
    ])
}

pub fn latency_rows<const ROWS: usize>(
    rows: [(&'static str, &Option<Latency>); ROWS],
) -> Vec<String> {
    let cells = |of: &Option<Latency>| {
        let of = of.as_ref()?;
        let micros = [
            of.p50_us,
            of.p90_us,
            of.p99_us,
            of.p99_9_us,
            of.p99_99_us,
            of.max_us,
        ];
        Some(micros.map(latency))
    };
    let rows = rows.map(|(label, of)| (label, cells(of)));
    table(
        "Latency",
        ["p50", "p90", "p99", "p99.9", "p99.99", "max"],
        rows,
        8,
    )
}

fn usage_table(usage: Option<BrokerUsage>) -> Vec<String> {
    let cells = usage.map(|usage| {
        [
            figure(usage.cores),
            (usage.bytes_per_cpu_second).map_or("-".into(), |bytes| figure(bytes / 1e6)),
            figure(usage.peak_resident_bytes as f64 / 1e6),
        ]
    });
    let headings = ["cores", "MB per CPU-second", "peak resident MB"];
    table("Brokers", headings, [("used", cells)], 17)
}

fn audit(audit: &Audit, acks: Acks) -> Vec<String> {
    let acknowledged = counted(audit.acknowledged, "acknowledged record");
    let arrived = format!(
        "{} of {} arrived",
        count(audit.received),
        counted(audit.sent, "record")
    );
    let faults = format!(
        "{} duplicated, {} reordered, {} damaged",
        count(audit.duplicated),
        count(audit.reordered),
        count(audit.damaged)
    );
    let lost = count(audit.lost);
    vec![match (audit.verdict, acks) {
        (Verdict::Unchecked, _) => "Audit skipped: there were no consumers".into(),
        (Verdict::Inconclusive, _) => format!(
            "Audit INCONCLUSIVE: the records had more gaps than it can track ({} in all)\n  about {lost} lost, {faults}",
            count(MAX_HOLES as u64)
        ),
        (Verdict::Passed, Acks::None) => format!("Audit passed: {arrived}\n  {faults}"),
        (Verdict::Failed, Acks::None) => format!("Audit FAILED: {arrived}\n  {faults}"),
        (Verdict::Passed, _) => {
            format!("Audit passed: {acknowledged} came back once, intact and in order")
        }
        (Verdict::Failed, _) => format!("Audit FAILED: of {acknowledged}, {lost} lost, {faults}"),
    }]
}

/// Whatever a reader must know before trusting the figures.
fn warnings(run: &Run) -> Vec<String> {
    let mut warnings = Vec::new();
    if run.interrupted && run.measured_seconds == 0.0 {
        warnings.push("interrupted during the warm-up, so nothing was measured".into());
    } else if run.interrupted {
        let planned = span(run.workload.duration.as_secs_f64());
        warnings.push(format!(
            "interrupted before the planned {planned} were over"
        ));
    }
    if let Some(cause) = &run.first_failure {
        let failed = counted(run.audit.failed, "record");
        warnings.push(format!(
            "{failed} failed, and the figures leave them out\n  the first: {cause}"
        ));
    }
    if run.unsent_records > 0 {
        warnings.push(format!(
            "the rate was too high: {} fell due but could not be sent\n  their latency, which would be the worst, is not in the figures",
            counted(run.unsent_records, "record")
        ));
    } else if !run.held_its_rate() {
        warnings.push("throughput fell short of the set rate".into());
    }
    if run.held_back_seconds > 0.01 * run.measured_seconds {
        warnings.push(format!(
            "producers waited {} for the topic to be read and trimmed\n  add --consumers, or raise --max-backlog",
            span(run.held_back_seconds)
        ));
    }
    let warnings = warnings.into_iter();
    warnings.map(|text| format!("warning: {text}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::tests::golden;

    #[test]
    fn a_sound_run_fits_80_columns_and_has_no_warnings() {
        let text = render(&golden());
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
        assert!(!text.contains("warning"), "{text}");
    }

    #[test]
    fn whatever_is_missing_from_the_figures_is_warned_of() {
        let mut run = golden().runs.remove(0);
        run.unsent_records = 7;
        run.audit.failed = 3;
        run.first_failure = Some("timed out".into());
        run.held_back_seconds = 0.5;
        let text = render_run(&run);
        for expected in ["7 records fell due", "3 records failed", "waited 500 ms"] {
            assert!(text.contains(expected), "{text}");
        }
    }
}
