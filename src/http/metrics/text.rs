//! Writes Prometheus's text format, version 0.0.4.

use std::fmt::{self, Display, Write};
use std::thread;

use bytes::Bytes;

use crate::runtime::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const PREFIX: &str = "ringwake_";
/// How much is written before the core is offered to others. A shard that wakes on this core would
/// otherwise wait out the thread's time slice, which is milliseconds long.
const STRETCH_BYTES: usize = 64 << 10;

pub type Labels<'a> = &'a [(&'static str, &'a dyn Display)];

#[derive(Default)]
pub struct Text(String);

/// A metric whose samples are being written. The format wants them together.
pub struct Family<'a> {
    text: &'a mut String,
    name: &'static str,
}

impl Text {
    /// Takes over the memory of an earlier text, unless that is still being sent. The kernel clears
    /// fresh memory by the huge page, and a shard that wakes on this core waits for it.
    pub fn in_place_of(earlier: Bytes) -> Self {
        let mut memory = earlier.try_into_mut().unwrap_or_default();
        memory.clear();
        Self(String::from_utf8(memory.into()).expect("it is empty"))
    }

    pub fn counter(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("counter", name, help)
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("gauge", name, help)
    }

    pub fn histogram(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("histogram", name, help)
    }

    pub fn finish(self) -> Bytes {
        self.0.into()
    }

    fn family(&mut self, kind: &str, name: &'static str, help: &str) -> Family<'_> {
        let text = &mut self.0;
        writeln!(text, "# HELP {PREFIX}{name} {help}").ok();
        writeln!(text, "# TYPE {PREFIX}{name} {kind}").ok();
        Family { text, name }
    }
}

impl Family<'_> {
    /// The only sample of a metric without labels.
    pub fn is(mut self, value: impl Display) {
        self.sample(&[], value);
    }

    pub fn sample(&mut self, labels: Labels<'_>, value: impl Display) {
        self.line("", labels, value);
    }

    /// A sample for each value of a metric's only label.
    pub fn by(
        mut self,
        label: &'static str,
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        for (key, value) in samples {
            self.sample(&[(label, &key)], value);
        }
    }

    pub fn times(&mut self, labels: Labels<'_>, times: &Histogram) {
        let bounds = Histogram::bounds_seconds().map(|bound| bound.to_string());
        let mut count = 0;
        for (bound, more) in bounds.chain(["+Inf".into()]).zip(times.counts()) {
            count += more;
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, times.sum().as_secs_f64());
        self.line("_count", labels, count);
    }

    fn line(&mut self, suffix: &str, labels: Labels<'_>, value: impl Display) {
        let text = &mut *self.text;
        let stretch = text.len() / STRETCH_BYTES;
        text.extend([PREFIX, self.name, suffix]);
        for (place, (label, value)) in labels.iter().enumerate() {
            text.extend([if place == 0 { "{" } else { "," }, label, "=\""]);
            write!(Escaping(text), "{value}").ok();
            text.push('"');
        }
        if !labels.is_empty() {
            text.push('}');
        }
        writeln!(text, " {value}").ok();
        if text.len() / STRETCH_BYTES > stretch {
            thread::yield_now();
        }
    }
}

/// The format has these three escapes and no others.
struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    fn write_str(&mut self, value: &str) -> fmt::Result {
        if !(value.bytes()).any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
            return self.0.write_str(value);
        }
        for character in value.chars() {
            match character {
                '\\' => self.0.push_str(r"\\"),
                '"' => self.0.push_str(r#"\""#),
                '\n' => self.0.push_str(r"\n"),
                other => self.0.push(other),
            }
        }
        Ok(())
    }
}
