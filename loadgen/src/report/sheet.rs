//! Arranges the rows of one or more results files for comparison. Pure.
//!
//! Rows that are drawn together form a group, and each has a series, which is its colour and
//! marker. Within one file the series are the acks; across files they are the files.

use super::row::{Measure, Row};
use crate::results::{Cell, Results};
use crate::units::{count, counted, size};
use crate::workload::{Acks, Compression};

/// A results file whose cells refer only to runs that it has.
pub struct Source {
    pub name: String,
    pub results: Results,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Axis {
    ReplicationFactor,
    Acks,
    Partitions,
    RecordSize,
    Compression,
}

impl Axis {
    pub const ALL: [Self; 5] = [
        Self::ReplicationFactor,
        Self::Acks,
        Self::Partitions,
        Self::RecordSize,
        Self::Compression,
    ];

    pub fn heading(self) -> &'static str {
        match self {
            Self::ReplicationFactor => "RF",
            Self::Acks => "acks",
            Self::Partitions => "Partitions",
            Self::RecordSize => "Record size",
            Self::Compression => "Codec",
        }
    }

    pub fn value(self, row: &Row) -> String {
        match self {
            Self::ReplicationFactor => row.replication_factor.to_string(),
            Self::Acks => row.workload.acks.to_string(),
            Self::Partitions => count(row.workload.partitions.into()),
            Self::RecordSize => size(row.workload.value_bytes),
            Self::Compression => row.workload.compression.to_string(),
        }
    }

    /// The value in words that need no heading.
    pub fn phrase(self, row: &Row) -> String {
        let value = self.value(row);
        match self {
            Self::ReplicationFactor => format!("RF {value}"),
            Self::Acks => format!("acks={value}"),
            Self::Partitions => counted(row.workload.partitions, "partition"),
            Self::RecordSize => value,
            Self::Compression if row.workload.compression == Compression::None => {
                "uncompressed".into()
            }
            Self::Compression => value,
        }
    }
}

pub struct Entry<'a> {
    pub row: Row<'a>,
    pub series: usize,
    /// What sets it apart within its group.
    pub label: String,
    /// What sets it apart within the sheet.
    pub name: String,
}

pub struct Group<'a> {
    pub title: String,
    pub entries: Vec<Entry<'a>>,
}

pub struct Sheet<'a> {
    pub sources: &'a [Source],
    /// Replication factor, acks, and whichever others differ between rows.
    pub axes: Vec<Axis>,
    pub groups: Vec<Group<'a>>,
}

impl<'a> Sheet<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        let rows: Vec<Row> = sources.iter().enumerate().flat_map(rows_of).collect();
        let differs = |axis: &Axis| {
            rows.iter()
                .any(|row| axis.value(row) != axis.value(&rows[0]))
        };
        let is_always_named = |axis: &Axis| matches!(axis, Axis::ReplicationFactor | Axis::Acks);
        let axes: Vec<Axis> = (Axis::ALL.into_iter())
            .filter(|axis| is_always_named(axis) || differs(axis))
            .collect();

        let is_comparison = sources.len() > 1;
        // An axis that differs only from file to file describes the file, and splits no group.
        let differs_within_a_file = |axis: &Axis| {
            let mut neighbours = rows
                .windows(2)
                .filter(|pair| pair[0].source == pair[1].source);
            neighbours.any(|pair| axis.value(&pair[0]) != axis.value(&pair[1]))
        };
        let (label_axes, title_axes): (Vec<Axis>, Vec<Axis>) =
            axes.iter().partition(|axis| match is_comparison {
                true => differs(axis) && !differs_within_a_file(axis),
                false => **axis == Axis::Acks,
            });

        let mut groups: Vec<Group> = Vec::new();
        for row in rows {
            let file = is_comparison.then(|| sources[row.source].name.as_str());
            let title = match title_axes[..] {
                [Axis::ReplicationFactor] => {
                    format!("Replication factor {}", row.replication_factor)
                }
                _ => describe(None, &title_axes, &row),
            };
            let entry = Entry {
                series: match row.workload.acks {
                    _ if is_comparison => row.source,
                    Acks::All => 0,
                    Acks::Leader => 1,
                    Acks::None => 2,
                },
                label: describe(file, &label_axes, &row),
                name: describe(file, &axes, &row),
                row,
            };
            match groups.iter_mut().find(|group| group.title == title) {
                Some(group) => group.entries.push(entry),
                None => groups.push(Group {
                    title,
                    entries: vec![entry],
                }),
            }
        }
        Self {
            sources,
            axes,
            groups,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.groups.iter().flat_map(|group| &group.entries)
    }

    pub fn is_comparison(&self) -> bool {
        self.sources.len() > 1
    }

    /// End to end, which every acks has, unless no run had a consumer.
    pub fn main_measure(&self) -> Measure {
        let any_has = |measure| {
            self.entries()
                .any(|entry| entry.row.latency(measure).is_some())
        };
        if any_has(Measure::Acknowledgement) && !any_has(Measure::EndToEnd) {
            return Measure::Acknowledgement;
        }
        Measure::EndToEnd
    }

    /// What bears on the figures as a whole, in sentences.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Source { name, results } in self.sources {
            let prefix = match self.is_comparison() {
                true => format!("{name}: "),
                false => String::new(),
            };
            if results.machine.debug_build {
                warnings.push(format!(
                    "{prefix}A debug build made these figures, so they mean little."
                ));
            }
            let skipped = results
                .cells
                .iter()
                .filter_map(|cell| cell.skipped.as_ref());
            for reason in distinct(skipped.clone()) {
                let cells = skipped.clone().filter(|other| *other == reason).count();
                let cells = counted(cells as u64, "cell");
                warnings.push(format!("{prefix}Skipped {cells}: {reason}."));
            }
        }
        warnings
    }
}

/// Each item once, in the order of first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

fn rows_of((source, Source { results, .. }): (usize, &Source)) -> Vec<Row<'_>> {
    if results.cells.is_empty() {
        return results
            .runs
            .iter()
            .map(|run| Row::lone(source, run))
            .collect();
    }
    let was_run = |cell: &&Cell| cell.skipped.is_none();
    (results.cells.iter().filter(was_run))
        .map(|cell| Row {
            source,
            workload: &cell.workload,
            replication_factor: cell.workload.replication_factor.map_or(0, usize::from),
            flat_out: cell.throughput_run.map(|index| &results.runs[index]),
            timed: cell.latency_run.map(|index| &results.runs[index]),
            // Later lines are a remedy or a log, for whoever ran it.
            failure: cell
                .failure
                .as_deref()
                .map(|text| text.lines().next().unwrap_or(text)),
        })
        .collect()
}

fn describe(file: Option<&str>, axes: &[Axis], row: &Row) -> String {
    let phrases = axes.iter().map(|axis| axis.phrase(row));
    let parts: Vec<String> = file.map(str::to_owned).into_iter().chain(phrases).collect();
    parts.join(" · ")
}
