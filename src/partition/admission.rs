//! Which batches and markers a leader appends, going by what its log says of their producer.
//!
//! The coordinator gives each of a producer's decisions a later time than the last. So the time of
//! the last marker tells a repeated marker from a new one, and tells whether a transaction has
//! ended since the coordinator cleared a write to it (KIP-890).

use std::ops::Range;

use super::{History, ProducerBatch};
use crate::protocol::batch::{Clearance, Marker};
use crate::protocol::{BatchHeader, ErrorCode, Offset};

impl History {
    /// Whether the batch would begin a transaction here, which the coordinator must allow. One that
    /// is out of order counts, since the batch before it may be waiting for the same answer.
    pub fn needs_clearance(&self, header: &BatchHeader) -> bool {
        header.is_transactional()
            && !self.continues_transaction(header)
            && matches!(
                self.check_sequence(header),
                Ok(None) | Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            )
    }

    /// Whether a producer's batch may be appended. For a retry, returns the batch that it repeats.
    pub fn check_batch(
        &self,
        header: &BatchHeader,
        clearance: Option<Clearance>,
    ) -> Result<Option<ProducerBatch>, ErrorCode> {
        if let Some(original) = self.check_sequence(header)? {
            return Ok(Some(original));
        }
        let (transactions, producer) = (&self.transactions, header.producer_id());
        if !header.is_transactional() {
            return match transactions.open().contains_key(&producer) {
                true => Err(ErrorCode::INVALID_TXN_STATE),
                false => Ok(None),
            };
        }
        if self.continues_transaction(header) {
            return Ok(None);
        }
        let last = transactions.last_markers().get(&producer);
        let clearance = clearance
            .filter(|it| last.is_none_or(|last| last.decided_ms <= it.after_ms))
            .ok_or(ErrorCode::INVALID_TXN_STATE)?;
        // The batch before it was refused, and its retry could never follow this one.
        let is_ahead = header.base_sequence() > 0 && !self.producers.knows(producer);
        if clearance.is_first_of_epoch && is_ahead {
            return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        }
        match transactions.has_room() {
            true => Ok(None),
            // No code says this, and every producer retries this one.
            false => Err(ErrorCode::NOT_ENOUGH_REPLICAS),
        }
    }

    /// For a marker that must not be appended, the offsets whose commit stands for its own.
    pub fn find_repeated(&self, marker: &Marker) -> Option<Range<Offset>> {
        let last = self.transactions.last_markers().get(&marker.producer);
        let repeated = last.filter(|last| last.decided_ms >= marker.decided_ms);
        // The original may be forgotten, but no marker ends a transaction of a later epoch.
        let open = self.transactions.open().get(&marker.producer);
        let later = open.filter(|open| open.producer_epoch > marker.producer_epoch);
        match (repeated, later) {
            (Some(last), _) => Some(last.offset..last.offset + 1),
            (None, later) => later.map(|open| open.first_offset..open.first_offset),
        }
    }

    fn continues_transaction(&self, header: &BatchHeader) -> bool {
        let open = self.transactions.open().get(&header.producer_id());
        open.is_some_and(|open| open.producer_epoch == header.producer_epoch())
    }

    fn check_sequence(&self, header: &BatchHeader) -> Result<Option<ProducerBatch>, ErrorCode> {
        let last = self.transactions.last_markers().get(&header.producer_id());
        if last.is_some_and(|last| header.producer_epoch() < last.producer_epoch) {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        self.producers.check(header)
    }
}
