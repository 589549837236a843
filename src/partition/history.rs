//! What every replica derives from its batches, so that any of them can lead.

use super::{Epochs, Producers, Transactions};
use crate::protocol::Offset;
use crate::protocol::batch::{BatchHeader, Marker};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub epochs: Epochs,
    pub producers: Producers,
    pub transactions: Transactions,
    /// The latest this replica knows of. The true one may be higher.
    pub high_watermark: Offset,
    /// Tombstones and markers below this may have been removed, here or by the leader that sent the batches.
    pub purged_below: Offset,
}

impl History {
    /// Takes note of a batch appended to the log, and of what it says if it is a marker.
    pub fn observe(&mut self, header: &BatchHeader, marker: Option<Marker>, now_ms: i64) {
        self.epochs
            .observe(header.leader_epoch(), header.base_offset());
        if let Some(marker) = marker {
            self.transactions.settle(self.high_watermark);
            (self.transactions).observe_marker(&marker, header.base_offset(), now_ms);
        } else if !header.is_control() {
            if header.is_transactional() {
                self.transactions.observe_batch(header);
            }
            self.producers.observe(header, self.high_watermark, now_ms);
            let open = self.transactions.open();
            self.producers.make_room(|it| open.contains_key(it));
        }
        if i64::from(header.record_count()) < header.offset_span() {
            self.purged_below = header.end_offset();
        }
    }

    pub fn raise_high_watermark(&mut self, offset: Offset) {
        self.high_watermark = self.high_watermark.max(offset);
        self.transactions.settle(self.high_watermark);
    }

    /// Readers of committed records stop here, in a log that begins at `log_start`.
    pub fn last_stable_offset(&self, log_start: Offset) -> Offset {
        (self.transactions.stable_end(self.high_watermark)).max(log_start)
    }

    /// Forgets the producers that have been silent since then, unless they have a transaction open.
    pub fn expire(&mut self, silent_since_ms: i64) {
        let transactions = &mut self.transactions;
        transactions.expire(silent_since_ms, self.high_watermark);
        self.producers
            .expire(silent_since_ms, self.high_watermark, |producer| {
                transactions.open().contains_key(producer)
                    || transactions.last_markers().contains_key(producer)
            });
    }

    /// About how many producers it remembers.
    pub fn producer_count(&self) -> usize {
        (self.producers.count()).max(self.transactions.last_markers().len())
    }

    /// Whether this batch of the log is part of what is known of its producer.
    pub fn remembers(&self, header: &BatchHeader) -> bool {
        match header.is_control() {
            true => (self.transactions.last_markers().get(&header.producer_id()))
                .is_some_and(|last| last.offset == header.base_offset()),
            false => self.producers.remembers(header),
        }
    }

    /// Forgets every batch at or after `end`.
    pub fn truncate(&mut self, end: Offset) {
        self.epochs.truncate(end);
        self.producers.truncate(end);
        self.transactions.truncate(end);
        self.high_watermark = self.high_watermark.min(end);
        self.purged_below = self.purged_below.min(end);
    }

    /// Takes note of a new log start. Producers outlive their batches, as their retries might.
    pub fn trim(&mut self, log_start: Offset) {
        self.epochs.trim(log_start);
        self.raise_high_watermark(log_start);
        self.transactions.trim(log_start);
    }
}
