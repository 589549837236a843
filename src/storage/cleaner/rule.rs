//! What one pass keeps and what it drops.

use std::hash::BuildHasher;

use super::KeyMap;
use crate::partition::Producers;
use crate::protocol::Offset;
use crate::protocol::batch::{BatchHeader, Key, RecordHead};

pub struct Rule<H> {
    pub latest: KeyMap<H>,
    /// `latest` knows the records below this.
    pub mapped_end: Offset,
    /// Tombstones below this have served their time, and every replica has them.
    pub purge_below: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchFate {
    Keep,
    /// Each record has its own.
    Sift,
    /// It becomes part of a gap.
    Drop,
}

impl<H: BuildHasher> Rule<H> {
    /// Whether a batch's records replace earlier ones with the same keys.
    pub fn maps(header: &BatchHeader) -> bool {
        !header.is_control()
    }

    /// A batch that has lost its records stays while it is one of its producer's last, so that a
    /// replica built from this log knows the producer's sequence and its retries.
    pub fn fate(&self, header: &BatchHeader, producers: &Producers) -> BatchFate {
        match header.record_count() {
            _ if header.is_control() || header.base_offset() >= self.mapped_end => BatchFate::Keep,
            0 if producers.remembers(header) => BatchFate::Keep,
            0 => BatchFate::Drop,
            _ => BatchFate::Sift,
        }
    }

    pub fn keeps(&self, record: RecordHead<'_>) -> bool {
        match record.key {
            _ if record.offset >= self.mapped_end => true,
            // From before the topic was compacted. Kafka drops them too.
            Key::Null => false,
            Key::Oversized => true,
            Key::Bytes(_) if record.is_tombstone && record.offset < self.purge_below => false,
            Key::Bytes(key) => (self.latest.get(key)).is_none_or(|latest| latest <= record.offset),
        }
    }
}
