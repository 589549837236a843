//! What one pass keeps and what it drops.

use std::hash::BuildHasher;

use super::{KeyMap, Purpose, Remains};
use crate::partition::History;
use crate::protocol::Offset;
use crate::protocol::batch::{BatchHeader, Key, RecordHead};

pub struct Rule<H> {
    pub purpose: Purpose,
    pub latest: KeyMap<H>,
    /// `latest` knows the records below this.
    pub mapped_end: Offset,
    /// Tombstones and markers below this have served their time, and every replica has them.
    pub purge_below: Offset,
    pub remains: Remains,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchFate {
    Keep,
    /// Each record has its own.
    Sift,
    /// Its records were aborted.
    Empty,
    /// It becomes part of a gap.
    Drop,
}

impl<H: BuildHasher> Rule<H> {
    /// Whether a batch's records replace earlier ones with the same keys.
    pub fn maps(header: &BatchHeader, history: &History) -> bool {
        !header.is_control() && history.transactions.aborted.find(header).is_none()
    }

    /// A batch that has lost its records stays while it is one of its producer's last, and so does
    /// its last marker, so that a replica built from this log knows its epoch, sequence and retries.
    pub fn fate(&self, header: &BatchHeader, history: &History) -> BatchFate {
        let is_needed = || history.remembers(header);
        let stays_if = |stays| {
            if stays {
                BatchFate::Keep
            } else {
                BatchFate::Drop
            }
        };
        match header.record_count() {
            _ if header.base_offset() >= self.mapped_end => BatchFate::Keep,
            0 => stays_if(is_needed()),
            _ if header.is_control() => stays_if(
                header.base_offset() >= self.purge_below
                    || self.remains.had_records(header)
                    || is_needed(),
            ),
            _ if !Self::maps(header, history) => BatchFate::Empty,
            _ if self.purpose == Purpose::Compact => BatchFate::Sift,
            _ => BatchFate::Keep,
        }
    }

    /// Takes note of each batch in turn, as it was, and of whether any of its records stays.
    pub fn observe(&mut self, header: &BatchHeader, keeps_records: bool, history: &History) {
        if !header.is_control() {
            self.remains.observe_batch(header, keeps_records);
        } else if header.base_offset() < self.mapped_end {
            let may_expire = keeps_records && !history.remembers(header);
            self.remains.observe_marker(header, may_expire);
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
