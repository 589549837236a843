//! A sheet as HTML and SVG. Pure.
//!
//! The output has no scripts and refers to nothing outside itself. Any text that is not a literal
//! goes through [`svg::escape`]. A series has a marker as well as a colour, so that it can be told
//! from the others without seeing colour.

mod overview;
mod page;
mod panels;
mod scale;
mod svg;

pub use overview::chart;
pub use page::page;
pub use svg::MAX_SERIES;

const CHART_STYLE: &str = include_str!("chart.css");
