//! The figures as a table, which the page shows and the terminal gets as Markdown. Pure.

use super::row::{Measure, Row, supports};
use super::sheet::Sheet;
use crate::audit::Verdict;
use crate::output::one_line;
use crate::units::{count, figure};

const ABSENT: &str = "–";
const THIN_MARK: &str = "†";
const THIN_NOTE: &str =
    "† Fewer than 10 samples lie beyond this percentile, so it is only a rough guide.";
const CAPTION: &str = "MB/s is sustainable throughput. Latency is in milliseconds at the paced rate, until acknowledged (Ack) and end to end (E2E).";

pub struct Table {
    pub headings: Vec<&'static str>,
    /// How many columns, from the left, say which row it is. Figures follow, then the verdict.
    pub naming_columns: usize,
    /// In the order of the sheet's entries.
    pub rows: Vec<Vec<String>>,
    pub legend: Vec<&'static str>,
    /// The rows' caveats in full.
    pub notes: Vec<String>,
}

impl Table {
    pub fn new(sheet: &Sheet) -> Self {
        let mut headings = Vec::from_iter(sheet.is_comparison().then_some("Run"));
        headings.extend(sheet.axes.iter().map(|axis| axis.heading()));
        let naming_columns = headings.len();
        headings.extend(["MB/s", "Records/s", "Paced MB/s", "Ack p50", "Ack p99"]);
        headings.extend(["E2E p50", "p99", "p99.9", "p99.99", "Samples", "Audit"]);

        let (mut rows, mut notes) = (Vec::new(), Vec::new());
        for entry in sheet.entries() {
            let row = &entry.row;
            let file = &sheet.sources[row.source].name;
            let mut cells = Vec::from_iter(sheet.is_comparison().then(|| file.clone()));
            cells.extend(sheet.axes.iter().map(|axis| axis.value(row)));
            cells.extend(figures(row));
            cells.push(verdict(row));
            rows.push(cells);
            let caveats = row.caveats().into_iter();
            notes.extend(
                caveats
                    .map(|caveat| format!("{}, {}: {}", entry.name, caveat.brief, caveat.detail)),
            );
        }
        let mut figures = rows.iter().flat_map(|cells| &cells[naming_columns..]);
        let mut legend = vec![CAPTION];
        legend.extend(
            figures
                .any(|cell| cell.ends_with(THIN_MARK))
                .then_some(THIN_NOTE),
        );
        Self {
            headings,
            naming_columns,
            rows,
            legend,
            notes,
        }
    }

    pub fn holds_figures(&self, column: usize) -> bool {
        (self.naming_columns..self.headings.len() - 1).contains(&column)
    }

    /// Padded, so that it also reads as plain text.
    pub fn to_markdown(&self, warnings: &[String]) -> String {
        let headings = self.headings.iter().map(|heading| heading.to_string());
        let mut lines: Vec<Vec<String>> = vec![headings.collect()];
        let escaped = |cells: &Vec<String>| cells.iter().map(|cell| escape(cell)).collect();
        lines.extend(self.rows.iter().map(escaped));
        let width_of = |column: usize| {
            let lengths = lines.iter().map(|cells| cells[column].chars().count());
            lengths.fold(2, usize::max)
        };
        let widths: Vec<usize> = (0..self.headings.len()).map(width_of).collect();
        let rule = widths.iter().enumerate().map(|(column, width)| {
            "-".repeat(width - 1) + if self.holds_figures(column) { ":" } else { "-" }
        });
        lines.insert(1, rule.collect());

        let mut text = String::new();
        for cells in lines {
            for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.chars().count());
                text += &match self.holds_figures(column) {
                    true => format!("| {padding}{cell} "),
                    false => format!("| {cell}{padding} "),
                };
            }
            text += "|\n";
        }
        text += &format!("\n{}", self.legend.join("\n"));
        for (index, note) in warnings.iter().chain(&self.notes).enumerate() {
            text += if index == 0 { "\n\n- " } else { "\n- " };
            text += &escape(note);
        }
        text
    }
}

/// A percentile in milliseconds, marked if the samples are too few for it.
pub fn milliseconds(micros: u64, samples: u64, quantile: f64) -> String {
    let mark = if supports(samples, quantile) {
        ""
    } else {
        THIN_MARK
    };
    figure(micros as f64 / 1e3) + mark
}

fn figures(row: &Row) -> [String; 10] {
    let megabytes = |records| figure(row.megabytes(records));
    let acknowledgement = row.latency(Measure::Acknowledgement);
    let end_to_end = row.latency(Measure::EndToEnd);
    [
        row.throughput().map(megabytes),
        row.throughput().map(figure),
        row.paced_rate().map(megabytes),
        acknowledgement.map(|of| milliseconds(of.p50_us, of.records, 0.5)),
        acknowledgement.map(|of| milliseconds(of.p99_us, of.records, 0.99)),
        end_to_end.map(|of| milliseconds(of.p50_us, of.records, 0.5)),
        end_to_end.map(|of| milliseconds(of.p99_us, of.records, 0.99)),
        end_to_end.map(|of| milliseconds(of.p99_9_us, of.records, 0.999)),
        end_to_end.map(|of| milliseconds(of.p99_99_us, of.records, 0.9999)),
        end_to_end.or(acknowledgement).map(|of| count(of.records)),
    ]
    .map(|cell| cell.unwrap_or_else(|| ABSENT.into()))
}

/// The audit's verdict, then whatever else is amiss.
fn verdict(row: &Row) -> String {
    let mut words = match row.verdict() {
        Some(Verdict::Passed) if row.failure.is_none() => vec!["passed"],
        Some(Verdict::Unchecked) => vec!["unchecked"],
        // These have a caveat.
        _ => Vec::new(),
    };
    words.extend(row.caveats().iter().map(|caveat| caveat.brief));
    words.join("; ")
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        if "\\`*_[]<>|&~".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
