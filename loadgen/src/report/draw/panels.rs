//! Small charts, one for each group, on axes that they share: percentiles, and latency over time.

use std::ops::Range;

use super::scale::{Linear, Logarithmic, between};
use super::svg::{Point, Svg, escape};
use crate::report::row::{Measure, supports};
use crate::report::sheet::{Entry, Sheet};
use crate::results::Completions;
use crate::units;

const HEIGHT: f64 = 224.0;
const PLOT_Y: Range<f64> = 198.0..10.0;
/// The percentile axis counts nines, so that 4 is p99.99.
const NINES: f64 = 4.0;
const POINTS_PER_NINE: u32 = 25;
const PERCENTILES: [(f64, &str); 5] = [
    (0.5, "p50"),
    (0.9, "p90"),
    (0.99, "p99"),
    (0.999, "p99.9"),
    (0.9999, "p99.99"),
];

/// How many panels go side by side, and so how wide each is.
struct Grid {
    columns: usize,
    width: f64,
    plot_x: Range<f64>,
}

impl Grid {
    fn new(sheet: &Sheet) -> Self {
        let columns = sheet.groups.len().clamp(1, 3);
        let width = 936.0 / columns as f64;
        Self {
            columns,
            width,
            plot_x: 54.0..width - 20.0,
        }
    }

    /// A figure for each group that has any entry for `draw` to draw.
    fn render(
        &self,
        sheet: &Sheet,
        measure: Measure,
        (x_ticks, latency): (&[(f64, String)], &Logarithmic),
        draw: impl Fn(&mut Svg, &Entry),
    ) -> String {
        let mut html = format!(r#"<div class="panels columns-{}">"#, self.columns);
        for group in &sheet.groups {
            let is_measured = |entry: &&Entry| entry.row.latency(measure).is_some();
            if !group.entries.iter().any(|entry| is_measured(&entry)) {
                continue;
            }
            let mut svg = Svg::default();
            self.draw_axes(&mut svg, x_ticks, latency);
            for entry in group.entries.iter().filter(is_measured) {
                draw(&mut svg, entry);
            }
            let chart = svg.inline((self.width, HEIGHT), &group.title);
            html += &format!(
                "<figure><figcaption>{}</figcaption>{chart}</figure>\n",
                escape(&group.title)
            );
        }
        html + "</div>"
    }

    fn draw_axes(&self, svg: &mut Svg, x_ticks: &[(f64, String)], latency: &Logarithmic) {
        let across = |y| [(self.plot_x.start, y), (self.plot_x.end, y)];
        for y in latency.minor_ticks() {
            svg.line("grid minor", &across(y));
        }
        for (y, label) in latency.ticks() {
            svg.line("grid", &across(y));
            svg.text(
                "muted small end",
                (self.plot_x.start - 8.0, y + 4.0),
                &label,
            );
        }
        for (x, label) in x_ticks {
            svg.line("grid", &[(*x, PLOT_Y.start), (*x, PLOT_Y.end)]);
            svg.text("muted small middle", (*x, PLOT_Y.start + 18.0), label);
        }
    }
}

/// From the median to p99.99. A curve is dotted where the samples are too few for it.
pub fn percentiles(sheet: &Sheet, measure: Measure) -> String {
    let grid = Grid::new(sheet);
    let nines_of = |quantile: f64| -(1.0 - quantile).log10();
    let first = nines_of(0.5);
    let x_of = |quantile| between(&grid.plot_x, (nines_of(quantile) - first) / (NINES - first));
    let x_ticks = PERCENTILES.map(|(quantile, label)| (x_of(quantile), label.to_owned()));
    // Both measures share one axis, so that they too can be compared.
    let latencies = (sheet.entries()).flat_map(|entry| {
        [Measure::Acknowledgement, Measure::EndToEnd].map(|measure| entry.row.latency(measure))
    });
    let extremes = latencies.flatten().flat_map(|of| [of.p50_us, of.p99_99_us]);
    let y_axis = Logarithmic::covering(extremes, PLOT_Y);

    let steps = 0..=POINTS_PER_NINE * NINES as u32;
    let quantiles =
        steps.map(|step| 1.0 - 10f64.powf(-f64::from(step) / f64::from(POINTS_PER_NINE)));
    let quantiles: Vec<f64> = [0.5]
        .into_iter()
        .chain(quantiles.filter(|quantile| *quantile > 0.5))
        .collect();

    grid.render(sheet, measure, (&x_ticks, &y_axis), |svg, entry| {
        let Some(micros) = entry.row.latency(measure).and_then(|of| of.to_histogram()) else {
            return;
        };
        let point = |quantile| {
            (
                x_of(quantile),
                y_axis.place(micros.value_at_quantile(quantile)),
            )
        };
        let points: Vec<Point> = quantiles.iter().copied().map(point).collect();
        let solid = quantiles.partition_point(|quantile| supports(micros.len(), *quantile));
        svg.series(entry.series, &entry.name, |svg| {
            svg.line("curve", &points[..solid]);
            if solid < points.len() {
                svg.line("curve dotted", &points[solid.saturating_sub(1)..]);
            }
        });
        for (quantile, label) in PERCENTILES {
            let value = units::latency(micros.value_at_quantile(quantile));
            let class = if supports(micros.len(), quantile) {
                "marker"
            } else {
                "marker hollow"
            };
            svg.series(
                entry.series,
                &format!("{}: {label} {value}", entry.name),
                |svg| {
                    svg.marker(class, entry.series, point(quantile));
                },
            );
        }
    })
}

/// The p99 and the median of each interval. A line breaks, at a marker, where nothing completed.
pub fn over_time(sheet: &Sheet, measure: Measure) -> String {
    let grid = Grid::new(sheet);
    let samples = || sheet.entries().flat_map(|entry| timeline(entry, measure));
    let last_second = samples()
        .filter(|(_, done)| done.is_some())
        .map(|(seconds, _)| seconds)
        .fold(0.0, f64::max);
    let x_axis = Linear::ending_at(last_second, grid.plot_x.clone());
    let x_ticks: Vec<_> = x_axis
        .ticks()
        .map(|tick| (x_axis.place(tick), format!("{tick} s")))
        .collect();
    let extremes = samples()
        .filter_map(|(_, done)| done)
        .flat_map(|done| [done.p50_us, done.p99_us]);
    let y_axis = Logarithmic::covering(extremes, PLOT_Y);

    grid.render(sheet, measure, (&x_ticks, &y_axis), |svg, entry| {
        let timeline = timeline(entry, measure);
        let points = |stretch: &[(f64, Option<Completions>)], pick: fn(Completions) -> u64| {
            let point = |&(seconds, done): &(f64, Option<Completions>)| {
                Some((x_axis.place(seconds), y_axis.place(pick(done?))))
            };
            stretch.iter().filter_map(point).collect::<Vec<Point>>()
        };
        svg.series(entry.series, &entry.name, |svg| {
            for stretch in timeline.split(|(_, done)| done.is_none()) {
                svg.line("curve faint", &points(stretch, |done| done.p50_us));
                let tail = points(stretch, |done| done.p99_us);
                svg.line("curve slim", &tail);
                if let Some(last) = tail.last() {
                    svg.marker("marker", entry.series, *last);
                }
            }
        });
    })
}

/// What completed in each interval after the warm-up, by the seconds from then to its middle.
fn timeline(entry: &Entry, measure: Measure) -> Vec<(f64, Option<Completions>)> {
    let Some(run) = entry
        .row
        .timed
        .filter(|_| entry.row.latency(measure).is_some())
    else {
        return Vec::new();
    };
    let warm_up = run.workload.warm_up.as_secs_f64();
    let samples = run.timeline.iter().map(|interval| {
        let middle = (interval.start_seconds + interval.end_seconds) / 2.0 - warm_up;
        let done = match measure {
            Measure::Acknowledgement => interval.produced,
            Measure::EndToEnd => interval.consumed,
        };
        (middle, done)
    });
    samples.filter(|(seconds, _)| *seconds >= 0.0).collect()
}
