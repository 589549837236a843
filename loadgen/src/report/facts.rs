//! Where results came from and how they were made, in words. Pure.

use std::time::{Duration, UNIX_EPOCH};

use super::row::Row;
use super::sheet::{Axis, Sheet, Source, distinct};
use crate::audit::Verdict;
use crate::results::{Results, Run};
use crate::units::{GIB, count, counted, figure, size, span};
use crate::workload::Workload;

/// The end of the year 9999, beyond which there is no RFC 3339 date.
const LAST_UNIX_MS: u64 = 253_402_300_799_000;

/// The machine and settings of one source, under headings that are the same for every source.
pub fn of_source(sheet: &Sheet, source: usize) -> Vec<(&'static str, String)> {
    let results = &sheet.sources[source].results;
    let rows = sheet.entries().map(|entry| &entry.row);
    let rows: Vec<&Row> = rows.filter(|row| row.source == source).collect();
    let each = |value: &dyn Fn(&Row) -> Option<String>| {
        distinct(rows.iter().filter_map(|row| value(row))).join(", ")
    };
    let axis = |axis: Axis| each(&|row| Some(axis.value(row)));
    let setting = |value: fn(&Workload) -> String| each(&|row| Some(value(row.workload)));

    let machine = &results.machine;
    let build = if machine.debug_build {
        "debug"
    } else {
        "release"
    };
    let arguments = results.target.local_broker_arguments.as_deref();
    vec![
        ("Started", started(results).unwrap_or_default()),
        ("Brokers", brokers(results)),
        ("Broker arguments", arguments.unwrap_or_default().join(" ")),
        (
            "Load generator",
            format!("{}, {build} build", results.loadgen_version),
        ),
        ("Its processor", processor(results)),
        (
            "Its memory",
            figure(machine.memory_bytes as f64 / GIB as f64) + " GiB",
        ),
        ("Its kernel", machine.kernel.clone()),
        ("Flat out", each(&|row| row.flat_out.map(timing))),
        (
            "Paced",
            each(&|row| row.paced_rate().and(row.timed).map(timing)),
        ),
        ("Partitions", axis(Axis::Partitions)),
        ("Record size", axis(Axis::RecordSize)),
        ("Distinct keys", setting(|workload| count(workload.keys))),
        ("Codec", axis(Axis::Compression)),
        (
            "Compressibility",
            setting(|workload| format!("{:.0}%", workload.compressibility * 100.0)),
        ),
        (
            "Producers",
            setting(|workload| count(workload.producers.into())),
        ),
        (
            "Consumers",
            setting(|workload| count(workload.consumers.into())),
        ),
        ("Batch size", setting(|workload| size(workload.batch_bytes))),
        (
            "Linger",
            setting(|workload| span(workload.linger.as_secs_f64())),
        ),
        (
            "Producer buffer",
            setting(|workload| size(workload.buffer_bytes)),
        ),
        (
            "Most backlog",
            setting(|workload| workload.max_backlog_bytes.map_or("unlimited".into(), size)),
        ),
        ("Topic settings", setting(topic_settings)),
    ]
}

/// A line for each source, with what a chart that travels alone must not lose.
pub fn summaries(sheet: &Sheet) -> Vec<String> {
    let summary = |(index, source): (usize, &Source)| {
        let results = &source.results;
        let machine = match results.target.local_broker_arguments {
            Some(_) => "and the load on",
            None => "driven from",
        };
        let brokers = counted(results.target.brokers as u64, "broker");
        let mut text = format!("{brokers} {machine} {}", processor(results));
        let mut rows = sheet.entries().map(|entry| &entry.row);
        if let Some(row) = rows.find(|row| row.source == index) {
            if !sheet.axes.contains(&Axis::RecordSize) {
                text += &format!(" · {} records", size(row.workload.value_bytes));
            }
            for axis in [Axis::Partitions, Axis::Compression] {
                if !sheet.axes.contains(&axis) {
                    text += &format!(" · {}", axis.phrase(row));
                }
            }
            if !row.workload.topic_settings.is_empty() {
                text += &format!(" · {}", topic_settings(row.workload));
            }
        }
        match sheet.is_comparison() {
            true => format!("{}: {text}", source.name),
            false => text,
        }
    };
    sheet.sources.iter().enumerate().map(summary).collect()
}

/// Whether every row was audited and passed, and a sentence on it.
pub fn audit(sheet: &Sheet) -> (bool, String) {
    let rows = || sheet.entries().map(|entry| &entry.row);
    let has_passed = |row: &&Row| row.failure.is_none() && row.verdict() == Some(Verdict::Passed);
    let (passed, all) = (rows().filter(has_passed).count(), rows().count());
    if passed < all || all == 0 {
        let all = counted(all as u64, "cell");
        return (
            false,
            format!("{passed} of {all} ran to the end and passed the audit."),
        );
    }
    let acknowledged = rows().flat_map(Row::runs).map(|run| run.audit.acknowledged);
    let sentence = match acknowledged.fold(0, u64::saturating_add) {
        0 => "Audit passed: every record that arrived was intact.".into(),
        records => format!(
            "Audit passed: {} came back once, intact and in order.",
            counted(records, "acknowledged record")
        ),
    };
    (true, sentence)
}

fn started(results: &Results) -> Option<String> {
    let unix_ms = results.runs.first()?.started_unix_ms.min(LAST_UNIX_MS);
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(unix_ms));
    Some(time.to_string().replace('T', " ").replace('Z', " UTC"))
}

fn brokers(results: &Results) -> String {
    let target = &results.target;
    match target.local_broker_arguments {
        Some(_) => format!(
            "{}, temporary, on the load generator's machine",
            target.brokers
        ),
        None => format!("{}, at {}", target.brokers, target.bootstrap),
    }
}

fn processor(results: &Results) -> String {
    let cores = counted(results.machine.cores as u64, "core");
    match &results.machine.cpu {
        Some(cpu) => format!("{cores} of {cpu}"),
        None => cores,
    }
}

fn timing(run: &Run) -> String {
    let [measured, warm_up] =
        [run.workload.duration, run.workload.warm_up].map(|time| span(time.as_secs_f64()));
    format!("{measured} after {warm_up} of warm-up")
}

fn topic_settings(workload: &Workload) -> String {
    let settings = workload.topic_settings.iter();
    let settings: Vec<String> = settings
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    settings.join(" ")
}
