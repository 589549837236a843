//! Keeps the series that clients can multiply within a limit, and owns up to what it leaves out.

use std::cmp::Reverse;

use super::text::Text;

pub struct Listing {
    limit: usize,
    omitted: Vec<(&'static str, usize)>,
}

impl Listing {
    pub fn new(limit: usize) -> Self {
        let omitted = Vec::new();
        Self { limit, omitted }
    }

    /// All of `items` if they fit, and otherwise the heaviest, with ties going to the earlier.
    pub fn select<T>(
        &mut self,
        kind: &'static str,
        items: impl IntoIterator<Item = T>,
        weight: impl Fn(&T) -> u64,
    ) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        let excess = items.len().saturating_sub(self.limit);
        if excess > 0 {
            items.sort_by_cached_key(|item| Reverse(weight(item)));
            items.truncate(self.limit);
        }
        self.omitted.push((kind, excess));
        items
    }

    pub fn write_omissions(self, text: &mut Text) {
        let help = "Topics, partitions and groups that have no series, because there are too many.";
        text.gauge("metrics_omitted", help).by("kind", self.omitted);
    }
}
