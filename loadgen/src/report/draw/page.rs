//! report.html: the charts, the table, and the machine and settings.

use super::svg::{Svg, escape};
use super::{CHART_STYLE, overview, panels};
use crate::report::facts;
use crate::report::row::Measure;
use crate::report::sheet::{Sheet, distinct};
use crate::report::table::Table;

const PAGE_STYLE: &str = include_str!("page.css");

const METHOD: &str = "\
<p><b>Sustainable throughput</b> is measured flat out. It is the lesser of what was acknowledged \
and what consumers read back, so with acks=0 it is what arrived. A MB is 1,000,000 bytes of keys \
and values before compression, counted once however many replicas there are.</p>
<p><b>Latency</b> is measured in a run of its own at a fixed rate. It counts from when a record was \
due, whatever delayed sending it. Records in one batch or one stall share their fate, so the tail of \
a short run may be a single event.</p>
<p><b>The audit</b> checks every byte that comes back, and that each acknowledged record does so \
once and in order. With acks=0 nothing is promised, so it fails only on damage or if nothing \
arrives.</p>";

pub fn page(sheet: &Sheet, table: &Table, title: &str) -> String {
    let title = escape(title);
    let summaries = elements("p", facts::summaries(sheet));
    let (has_passed, audit) = facts::audit(sheet);
    let mut notices = notice(has_passed, &audit);
    notices.extend(sheet.warnings().iter().map(|text| notice(false, text)));
    let overview = overview::inline(sheet);
    let latency = latency_sections(sheet);
    let figures = figures(sheet, table);
    let settings = settings(sheet);
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{PAGE_STYLE}{CHART_STYLE}</style>
</head>
<body>
<header><div class="brand">ringwake-loadgen</div><h1>{title}</h1>{summaries}</header>
<div class="notices">{notices}</div>
<section><div class="wide overview">{overview}</div></section>
{latency}
<section><h2>All figures</h2>{figures}</section>
<section><h2>Machine and settings</h2>{settings}</section>
<footer>{METHOD}</footer>
</body>
</html>
"#
    )
}

fn elements(tag: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let element = |text: &str| format!("<{tag}>{}</{tag}>", escape(text));
    texts
        .into_iter()
        .map(|text| element(text.as_ref()))
        .collect()
}

fn notice(is_good: bool, text: &str) -> String {
    let class = if is_good { "good" } else { "bad" };
    format!(r#"<p class="{class}">{}</p>"#, escape(text))
}

fn latency_sections(sheet: &Sheet) -> String {
    let section = |measure,
                   heading: &str,
                   explanation: &str,
                   draw: fn(&Sheet, Measure) -> String| {
        let measured = sheet
            .entries()
            .filter(|entry| entry.row.latency(measure).is_some());
        let series = distinct(measured.map(|entry| (entry.series, &entry.label)));
        if series.is_empty() {
            return String::new();
        }
        let legend: String = (series.into_iter())
            .map(|(series, label)| format!("<li>{}{}</li>", swatch(series, label), escape(label)))
            .collect();
        let panels = draw(sheet, measure);
        format!(
            r#"<section><h2>{heading}</h2><p>{explanation}</p><ul class="legend">{legend}</ul>{panels}</section>"#
        )
    };
    let over_time = match sheet.main_measure() {
        Measure::EndToEnd => {
            "End to end. The bold line is each interval's p99, and the faint one its median."
        }
        Measure::Acknowledgement => {
            "Until acknowledged. The bold line is each interval's p99, and the faint one its median."
        }
    };
    [
        section(
            Measure::EndToEnd,
            "End-to-end latency by percentile",
            "Until a consumer has the record. A curve is dotted where fewer than 10 samples lie beyond it.",
            panels::percentiles,
        ),
        section(
            Measure::Acknowledgement,
            "Acknowledgement latency by percentile",
            "Until the producer has the broker's reply. With acks=0 there is none.",
            panels::percentiles,
        ),
        section(sheet.main_measure(), "Latency over time", over_time, panels::over_time),
    ]
    .join("\n")
}

fn swatch(series: usize, label: &str) -> String {
    let mut svg = Svg::default();
    svg.series(series, label, |svg| {
        svg.line("curve", &[(1.0, 6.0), (25.0, 6.0)]);
        svg.marker("marker", series, (13.0, 6.0));
    });
    svg.inline((26.0, 12.0), label)
}

fn figures(sheet: &Sheet, table: &Table) -> String {
    let cell = |tag: &str, column: usize, text: &str, is_amiss: bool| {
        let class = match table.holds_figures(column) {
            true => "figure",
            false if is_amiss && column >= table.naming_columns => "amiss",
            false => "word",
        };
        format!(r#"<{tag} class="{class}">{}</{tag}>"#, escape(text))
    };
    let mut html = String::from(r#"<div class="wide"><table class="figures"><thead><tr>"#);
    let headings = table.headings.iter().enumerate();
    html.extend(headings.map(|(column, text)| cell("th", column, text, false)));
    html += "</tr></thead>";
    let mut rows = table.rows.iter();
    for group in &sheet.groups {
        html += "<tbody>";
        for (entry, cells) in group.entries.iter().zip(&mut rows) {
            let is_amiss = !entry.row.caveats().is_empty();
            let cells = cells.iter().enumerate();
            let cells: String = cells
                .map(|(column, text)| cell("td", column, text, is_amiss))
                .collect();
            html += &format!("<tr>{cells}</tr>\n");
        }
        html += "</tbody>";
    }
    let (legend, notes) = (elements("p", &table.legend), elements("li", &table.notes));
    html + &format!(r#"</table></div>{legend}<ul class="notes">{notes}</ul>"#)
}

/// A list for one source. For several, a column each, with the rows that differ in bold.
fn settings(sheet: &Sheet) -> String {
    let sources = 0..sheet.sources.len();
    let facts: Vec<_> = sources
        .map(|source| facts::of_source(sheet, source))
        .collect();
    let mut rows = String::new();
    for (index, (heading, _)) in facts[0].iter().enumerate() {
        let values: Vec<&str> = facts.iter().map(|facts| facts[index].1.as_str()).collect();
        rows += &match distinct(values.iter().copied())[..] {
            [""] => continue,
            _ if !sheet.is_comparison() => {
                format!("<div><dt>{heading}</dt>{}</div>", elements("dd", values))
            }
            [_] => format!("<tr><th>{heading}</th>{}</tr>", elements("td", values)),
            _ => format!(
                r#"<tr class="differs"><th>{heading}</th>{}</tr>"#,
                elements("td", values)
            ),
        };
    }
    if !sheet.is_comparison() {
        return format!("<dl>{rows}</dl>");
    }
    let names = elements("th", sheet.sources.iter().map(|source| &source.name));
    format!(
        r#"<div class="wide"><table class="settings"><thead><tr><td></td>{names}</tr></thead><tbody>{rows}</tbody></table></div>"#
    )
}
