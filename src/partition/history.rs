//! What every replica derives from its batches, so that any of them can lead.

use super::{Epochs, Producers};
use crate::protocol::Offset;
use crate::protocol::batch::BatchHeader;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub epochs: Epochs,
    pub producers: Producers,
    /// The latest this replica knows of. The true one may be higher.
    pub high_watermark: Offset,
    /// Tombstones below this may have been removed, here or by the leader that sent the batches.
    pub purged_below: Offset,
}

impl History {
    /// Takes note of a batch appended to the log.
    pub fn observe(&mut self, header: &BatchHeader, now_ms: i64) {
        self.epochs
            .observe(header.leader_epoch(), header.base_offset());
        self.producers.observe(header, self.high_watermark, now_ms);
        if i64::from(header.record_count()) < header.offset_span() {
            self.purged_below = header.end_offset();
        }
    }

    /// Forgets every batch at or after `end`.
    pub fn truncate(&mut self, end: Offset) {
        self.epochs.truncate(end);
        self.producers.truncate(end);
        self.high_watermark = self.high_watermark.min(end);
        self.purged_below = self.purged_below.min(end);
    }

    /// Takes note of a new log start. Producers outlive their batches, as their retries might.
    pub fn trim(&mut self, log_start: Offset) {
        self.epochs.trim(log_start);
        self.high_watermark = self.high_watermark.max(log_start);
    }
}
