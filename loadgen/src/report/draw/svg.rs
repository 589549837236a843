//! The few shapes that the charts are made of. Their looks are in chart.css.

use crate::output::one_line;

pub type Point = (f64, f64);

/// By series, as paths around the origin.
const MARKERS: [&str; 8] = [
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "M-3.5-3.5h7v7h-7z",
    "M0-4.8L4.6 3.6H-4.6z",
    "M0-5L5 0L0 5L-5 0z",
    "M0 4.8L4.6-3.6H-4.6z",
    "M-1.6-4.6h3.2v3h3v3.2h-3v3h-3.2v-3h-3v-3.2h3z",
    "M4.8 0L-3.6 4.6V-4.6z",
    "M-4.8 0L3.6 4.6V-4.6z",
];
pub const MAX_SERIES: usize = MARKERS.len();

/// Makes any text safe as the content of an element or a quoted attribute, in HTML or XML.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// SVG text does not wrap, so what is too long is cut.
pub fn shorten(text: &str, most_characters: usize) -> String {
    if text.chars().count() <= most_characters {
        return text.to_owned();
    }
    text.chars()
        .take(most_characters - 1)
        .chain(['…'])
        .collect()
}

#[derive(Default)]
pub struct Svg(String);

impl Svg {
    pub fn text(&mut self, class: &str, (x, y): Point, text: &str) {
        let text = escape(text);
        self.0 += &format!(r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{text}</text>"#);
    }

    /// A line through the points.
    pub fn line(&mut self, class: &str, points: &[Point]) {
        let points = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}"));
        let points = points.collect::<Vec<_>>().join(" ");
        self.0 += &format!(r#"<polyline class="{class}" points="{points}"/>"#);
    }

    pub fn rectangle(&mut self, class: &str, (x, y): Point, (width, height): Point, radius: f64) {
        self.0 += &format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{radius}"/>"#
        );
    }

    pub fn marker(&mut self, class: &str, series: usize, (x, y): Point) {
        let shape = MARKERS[series];
        self.0 +=
            &format!(r#"<path class="{class}" transform="translate({x:.1} {y:.1})" d="{shape}"/>"#);
    }

    /// What `draw` adds takes the colour of the series, and shows the tooltip.
    pub fn series(&mut self, series: usize, tooltip: &str, draw: impl FnOnce(&mut Self)) {
        self.0 += &format!(
            r#"<g class="series-{series}"><title>{}</title>"#,
            escape(tooltip)
        );
        draw(self);
        self.0 += "</g>\n";
    }

    /// What `draw` adds is moved by the offset.
    pub fn shifted<T>(&mut self, (x, y): Point, draw: impl FnOnce(&mut Self) -> T) -> T {
        self.0 += &format!(r#"<g transform="translate({x:.1} {y:.1})">"#);
        let drawn = draw(self);
        self.0 += "</g>\n";
        drawn
    }

    /// An element for a page that has the style sheet.
    pub fn inline(self, (width, height): Point, description: &str) -> String {
        format!(
            r#"<svg class="chart" viewBox="0 0 {width} {height}" role="img" aria-label="{}">{}</svg>"#,
            escape(description),
            self.0
        )
    }

    /// A file of its own, with a background so that it reads on any page.
    pub fn standalone(self, (width, height): Point, description: &str) -> String {
        let mut background = Self::default();
        background.rectangle("card", (0.5, 0.5), (width - 1.0, height - 1.0), 12.0);
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" aria-label="{}">
<style>
{}</style>
{}{}</svg>
"#,
            escape(description),
            super::CHART_STYLE,
            background.0,
            self.0
        )
    }
}
