//! Where the next page of records starts.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::excerpt::Excerpt;
use super::scan::Direction;
use crate::http::console::gaps::Gaps;
use crate::http::console::offsets::Extents;

/// It travels in an address.
const MAX_BYTES: usize = 6000;

/// The last offset shown of each partition that has had a record shown, as in `0-17.3-250`.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor(BTreeMap<i32, i64>);

impl Cursor {
    /// Takes away what earlier pages have shown.
    pub fn narrow(&self, ranges: &mut Extents, direction: Direction) {
        for (partition, &shown) in &self.0 {
            match (ranges.get_mut(partition), direction) {
                (Some(range), Direction::Forward) => {
                    range.start = range.start.max(shown.saturating_add(1));
                }
                (Some(range), Direction::Backward) => range.end = range.end.min(shown),
                (None, _) => {}
            }
        }
    }

    /// The text of the cursor that follows this page, unless that is too long.
    pub fn after(&self, page: &[Excerpt], gaps: &Gaps) -> Option<String> {
        let mut shown = self.0.clone();
        shown.extend(page.iter().map(|record| (record.partition, record.offset)));
        let entries = shown
            .iter()
            .map(|(partition, offset)| format!("{partition}-{offset}"));
        let text = Vec::from_iter(entries).join(".");
        if text.len() > MAX_BYTES {
            let message =
                "too many partitions have been paged through, so choose a partition or a time";
            gaps.note("further pages", message.into());
            return None;
        }
        Some(text)
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let entries = text.split('.').map(|entry| {
            let (partition, offset) = entry.split_once('-')?;
            Some((partition.parse().ok()?, offset.parse().ok()?))
        });
        let entries: Option<_> = entries.collect();
        entries
            .map(Self)
            .ok_or("it is not one that the console gave")
    }
}
