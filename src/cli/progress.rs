//! Shows how a long job is going, on standard error: a bar on a terminal, and otherwise a line
//! whenever there is news.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::remark;

const TEMPLATE: &str = "{spinner} [{bar:24}] {percent:>3}% {elapsed:>3}  {wide_msg}";
const REDRAW_INTERVAL: Duration = Duration::from_millis(120);
const MIN_TIME_BETWEEN_LINES: Duration = Duration::from_secs(2);

/// The bar disappears when this is dropped.
pub(super) struct Progress {
    bar: ProgressBar,
    /// The most work that was ever left. The cluster does not say how much there was.
    total: u64,
    last_line: Option<(Instant, String)>,
}

impl Progress {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is sound");
        Self {
            bar: ProgressBar::new(1).with_style(style.progress_chars("=> ")),
            total: 0,
            last_line: None,
        }
    }

    /// `left` may be in any unit, if it is always the same.
    pub(super) fn show(&mut self, left: u64, text: String) {
        if self.bar.is_hidden() {
            let is_news = |(at, line): &(Instant, String)| {
                *line != text && at.elapsed() >= MIN_TIME_BETWEEN_LINES
            };
            if self.last_line.as_ref().is_none_or(is_news) {
                remark(&text);
                self.last_line = Some((Instant::now(), text));
            }
            return;
        }
        if self.total == 0 {
            self.bar.enable_steady_tick(REDRAW_INTERVAL);
        }
        self.total = self.total.max(left).max(1);
        self.bar.set_length(self.total);
        self.bar.set_position(self.total - left);
        self.bar.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
