//! The main chart: a line for each row, with its throughput as a bar and its latency as a range.

use super::scale::{Linear, Logarithmic};
use super::svg::{Svg, shorten};
use crate::report::facts;
use crate::report::row::{Caveat, Measure, Row, supports};
use crate::report::sheet::{Entry, Sheet};
use crate::report::table::milliseconds;
use crate::results::Latency;
use crate::units::figure;

const WIDTH: f64 = 960.0;
const MARGIN: f64 = 28.0;
const HEADER_HEIGHT: f64 = 68.0;
const TITLE_HEIGHT: f64 = 30.0;
const ROW_HEIGHT: f64 = 26.0;
const LINE_HEIGHT: f64 = 18.0;
/// From the middle of a row to the baseline of its text.
const BASELINE: f64 = 4.5;
const BARS_END: f64 = 425.0;
const LATENCY_START: f64 = 500.0;
const RANGES: std::ops::Range<f64> = 584.0..820.0;
/// The right edges of the columns for p50 and p99.
const COLUMNS: [f64; 2] = [900.0, WIDTH];
const MAX_LABEL_CHARACTERS: usize = 28;
const MAX_LINE_CHARACTERS: usize = 145;
const DESCRIPTION: &str = "Sustainable throughput and latency of each cell";

/// For the page.
pub fn inline(sheet: &Sheet) -> String {
    let mut svg = Svg::default();
    let height = Overview::new(sheet).draw(&mut svg);
    svg.inline((WIDTH, height), DESCRIPTION)
}

/// A file of its own, which also says where the figures came from.
pub fn chart(sheet: &Sheet, title: &str) -> String {
    let mut svg = Svg::default();
    let mut y = MARGIN + 18.0;
    svg.text("title", (MARGIN, y), &shorten(title, 70));
    y += 4.0;
    for summary in facts::summaries(sheet) {
        y += LINE_HEIGHT;
        svg.text(
            "muted",
            (MARGIN, y),
            &shorten(&summary, MAX_LINE_CHARACTERS),
        );
    }
    y += 24.0;
    y += svg.shifted((MARGIN, y), |svg| Overview::new(sheet).draw(svg));

    let (has_passed, audit) = facts::audit(sheet);
    let audit = (if has_passed { "muted" } else { "warning" }, audit);
    let warnings = sheet.warnings().into_iter().map(|text| ("warning", text));
    for (class, text) in warnings.chain([audit]) {
        y += LINE_HEIGHT;
        svg.text(class, (MARGIN, y), &shorten(&text, MAX_LINE_CHARACTERS));
    }
    svg.text("muted end", (MARGIN + WIDTH, y), "ringwake-loadgen");
    svg.standalone((WIDTH + 2.0 * MARGIN, y + MARGIN - 4.0), DESCRIPTION)
}

struct Overview<'a> {
    sheet: &'a Sheet<'a>,
    measure: Measure,
    megabytes: Linear,
    latency: Logarithmic,
}

impl<'a> Overview<'a> {
    fn new(sheet: &'a Sheet<'a>) -> Self {
        let rows = || sheet.entries().map(|entry| &entry.row);
        let measure = sheet.main_measure();
        let labels = sheet.entries().map(|entry| entry.label.chars().count());
        let label_characters = labels.fold(8, usize::max).min(MAX_LABEL_CHARACTERS);
        let bars_start = 30.0 + 6.8 * label_characters as f64;
        let throughputs = rows().filter_map(|row| Some(row.megabytes(row.throughput()?)));
        let latencies = rows().filter_map(|row| row.latency(measure));
        Self {
            sheet,
            measure,
            megabytes: Linear::ending_at(throughputs.fold(0.0, f64::max), bars_start..BARS_END),
            latency: Logarithmic::covering(
                latencies.flat_map(|of| [of.p50_us, of.p99_9_us]),
                RANGES,
            ),
        }
    }

    /// Returns the height.
    fn draw(&self, svg: &mut Svg) -> f64 {
        self.draw_header(svg);
        let mut y = HEADER_HEIGHT;
        for group in &self.sheet.groups {
            svg.line("rule", &[(0.0, y), (WIDTH, y)]);
            if !group.title.is_empty() {
                svg.text("strong", (0.0, y + 22.0), &group.title);
            }
            y += TITLE_HEIGHT;
            for entry in &group.entries {
                y += svg.shifted((0.0, y), |svg| self.draw_entry(svg, entry));
            }
            y += 10.0;
        }
        let mut latencies = self
            .sheet
            .entries()
            .filter_map(|entry| entry.row.latency(self.measure));
        if latencies.any(|of| !supports(of.records, 0.999)) {
            y += LINE_HEIGHT;
            let note = "Dotted or †: fewer than 10 samples lie beyond the percentile";
            svg.text("muted small", (LATENCY_START, y - 6.0), note);
        }
        y
    }

    fn bar_ticks(&self) -> impl Iterator<Item = f64> {
        let has_bars = self
            .sheet
            .entries()
            .any(|entry| entry.row.throughput().is_some());
        self.megabytes.ticks().filter(move |_| has_bars)
    }

    fn draw_header(&self, svg: &mut Svg) {
        svg.text("heading", (0.0, 14.0), "Sustainable throughput");
        svg.text("muted", (0.0, 33.0), "MB/s, higher is better");
        let heading = match self.measure {
            Measure::EndToEnd => "End-to-end latency",
            Measure::Acknowledgement => "Latency until acknowledged",
        };
        svg.text("heading", (LATENCY_START, 14.0), heading);
        svg.text(
            "muted",
            (LATENCY_START, 33.0),
            "At a fixed rate, lower is better",
        );

        svg.shifted((790.0, 28.5), |svg| {
            svg.line("key whisker", &[(80.0, 0.0), (150.0, 0.0)]);
            svg.line("key whisker", &[(150.0, -4.0), (150.0, 4.0)]);
            svg.line("key range", &[(10.0, 0.0), (80.0, 0.0)]);
            svg.marker("key marker", 0, (10.0, 0.0));
            for (x, label) in [(10.0, "p50"), (80.0, "p99"), (150.0, "p99.9")] {
                svg.text("muted small middle", (x, -12.0), label);
            }
        });

        let y = HEADER_HEIGHT - 8.0;
        for tick in self.bar_ticks() {
            svg.text(
                "muted small middle",
                (self.megabytes.place(tick), y),
                &tick.to_string(),
            );
        }
        svg.text("muted small", (LATENCY_START, y), "at MB/s");
        for (x, label) in self.latency.ticks() {
            svg.text("muted small middle", (x, y), &label);
        }
        for (x, label) in COLUMNS.into_iter().zip(["p50 ms", "p99 ms"]) {
            svg.text("muted small end", (x, y), label);
        }
    }

    /// Returns the height.
    fn draw_entry(&self, svg: &mut Svg, entry: &Entry) -> f64 {
        let row = &entry.row;
        let bar_ticks = self.bar_ticks().map(|tick| self.megabytes.place(tick));
        for x in bar_ticks.chain(self.latency.ticks().map(|(x, _)| x)) {
            svg.line("grid", &[(x, 0.0), (x, ROW_HEIGHT)]);
        }
        svg.shifted((0.0, ROW_HEIGHT / 2.0), |svg| {
            svg.series(entry.series, &entry.name, |svg| {
                svg.marker("marker", entry.series, (6.0, 0.0));
                svg.text(
                    "label",
                    (18.0, BASELINE),
                    &shorten(&entry.label, MAX_LABEL_CHARACTERS),
                );
                self.draw_bar(svg, row);
                if let Some(latency) = row.latency(self.measure) {
                    self.draw_range(svg, entry, latency);
                }
            });
        });

        let caveats = row.caveats();
        if caveats.is_empty() {
            return ROW_HEIGHT;
        }
        let briefs: Vec<&str> = caveats.iter().map(|caveat| caveat.brief).collect();
        let x = match caveats.iter().all(Caveat::is_of_latency) {
            true => LATENCY_START,
            false => self.megabytes.place(0.0),
        };
        svg.text(
            "warning small",
            (x, ROW_HEIGHT + 10.0),
            &format!("↑ {}", briefs.join("; ")),
        );
        ROW_HEIGHT + LINE_HEIGHT
    }

    fn draw_bar(&self, svg: &mut Svg, row: &Row) {
        let start = self.megabytes.place(0.0);
        let Some(megabytes) = row.throughput().map(|records| row.megabytes(records)) else {
            return svg.text("muted haloed", (start + 7.0, BASELINE), "not measured");
        };
        let end = self.megabytes.place(megabytes).max(start + 1.0);
        svg.rectangle("bar", (start, -9.0), (end - start, 18.0), 3.0);
        svg.text("strong haloed", (end + 7.0, BASELINE), &figure(megabytes));
    }

    fn draw_range(&self, svg: &mut Svg, entry: &Entry, latency: &Latency) {
        let row = &entry.row;
        let rate = row
            .paced_rate()
            .map_or("flat out".into(), |rate| figure(row.megabytes(rate)));
        svg.text("muted end", (LATENCY_START + 42.0, BASELINE), &rate);

        let [p50, p99, p99_9] = [latency.p50_us, latency.p99_us, latency.p99_9_us]
            .map(|micros| self.latency.place(micros));
        let whisker = if supports(latency.records, 0.999) {
            "whisker"
        } else {
            "whisker dotted"
        };
        svg.line(whisker, &[(p99, 0.0), (p99_9, 0.0)]);
        svg.line("whisker", &[(p99_9, -4.0), (p99_9, 4.0)]);
        svg.line("range", &[(p50, 0.0), (p99, 0.0)]);
        svg.marker("marker", entry.series, (p50, 0.0));

        let median = milliseconds(latency.p50_us, latency.records, 0.5);
        let tail = milliseconds(latency.p99_us, latency.records, 0.99);
        svg.text("end", (COLUMNS[0], BASELINE), &median);
        svg.text("strong end", (COLUMNS[1], BASELINE), &tail);
    }
}
