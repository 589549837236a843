//! Which transactions still have records, as a pass finds on its way through a log.
//!
//! A marker outlives its transaction's records by at least one pass. Whoever began to copy the log
//! during the pass that removed them may have seen them, and must still find the marker.

use std::collections::BTreeMap;

use crate::protocol::{BatchHeader, Offset, ProducerId};

#[derive(Clone, Debug, Default)]
pub struct Remains {
    /// The transactions whose markers are yet to come and that had records, and whether any is kept.
    unmarked: BTreeMap<ProducerId, bool>,
    /// The latest marker that is kept only until its time is up.
    pub last_spent_marker: Option<Offset>,
}

impl Remains {
    /// Whether the transaction that a marker ends had records when the pass began.
    pub fn had_records(&self, marker: &BatchHeader) -> bool {
        self.unmarked.contains_key(&marker.producer_id())
    }

    /// Takes note of a batch as it was, and of whether it keeps a record.
    pub fn observe_batch(&mut self, header: &BatchHeader, keeps_records: bool) {
        if header.is_transactional() && header.record_count() > 0 {
            *self.unmarked.entry(header.producer_id()).or_default() |= keeps_records;
        }
    }

    /// `may_expire` if it is kept, and not for being its producer's last.
    pub fn observe_marker(&mut self, header: &BatchHeader, may_expire: bool) {
        let has_records = self.unmarked.remove(&header.producer_id()) == Some(true);
        if may_expire && !has_records {
            self.last_spent_marker = Some(header.base_offset());
        }
    }
}
