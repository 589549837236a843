//! Record batches of format 2: the unit that is produced, stored, replicated and fetched.
//!
//! A [`Batch`] holds its header by value and shares its body, so the broker can stamp an offset
//! without write access to the frame that the batch came in.

mod builder;
mod error;
mod header;
mod layout;
mod marker;
mod recompress;
mod records;
#[cfg(all(test, feature = "broker"))]
pub mod sample;
mod sieve;
mod validate;

use std::ops::Range;

use bytes::{Buf, Bytes};

pub use builder::{BatchBuilder, OutgoingBatch};
pub use error::BatchError;
pub use header::{BatchHeader, HEADER_BYTES, TimestampType};
pub use layout::MAX_HEADERS_PER_RECORD;
pub use marker::{Clearance, Marker};
pub use records::{Record, RecordHeader, RecordIter, RecordPlace};
pub use sieve::{Key, MAX_KEY_BYTES, RecordHead, Sieve};
pub use validate::{BatchRules, validate};

use super::{Compression, LeaderEpoch, Offset, ProducerId};

/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub header: BatchHeader,
    /// The records, compressed as the header says.
    pub body: Bytes,
}

impl Batch {
    /// Takes the first batch off `bytes`, without checking its CRC. `None`, with `bytes` left as
    /// they are, if they hold less than a whole batch.
    pub fn split_from(bytes: &mut Bytes) -> Result<Option<Self>, BatchError> {
        let header = match BatchHeader::parse(bytes) {
            Ok(header) if header.size() <= bytes.len() => header,
            Ok(_) | Err(BatchError::Truncated) => return Ok(None),
            Err(error) => return Err(error),
        };
        bytes.advance(HEADER_BYTES);
        let body = bytes.split_to(header.size() - HEADER_BYTES);
        Ok(Some(Self { header, body }))
    }

    /// A batch of no records that takes up `offsets`, of which there are at most `i32::MAX`.
    pub fn gap(offsets: Range<Offset>, leader_epoch: LeaderEpoch) -> Self {
        let span = i32::try_from(offsets.end - offsets.start).expect("callers bound the span");
        let mut header = BatchHeader::new(Compression::None, span, NO_TIMESTAMP, NO_TIMESTAMP, &[]);
        header.stamp(offsets.start, leader_epoch);
        Self::emptied(header)
    }

    /// The batch that has this header's offsets and producer, and none of its records.
    pub fn emptied(header: BatchHeader) -> Self {
        Self {
            header: header.thinned(0, NO_TIMESTAMP, &[]),
            body: Bytes::new(),
        }
    }

    /// Leaves out the part of a gap that lies below `offset`. Any other batch stays whole.
    #[inline]
    pub fn start_gap_at(&mut self, offset: Offset) {
        let header = self.header;
        if header.is_gap() && header.base_offset() < offset && offset < header.end_offset() {
            *self = Self::gap(offset..header.end_offset(), header.leader_epoch());
        }
    }

    /// In bytes, with the header.
    #[inline]
    pub fn size(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// Gives the batch its place in a log. Neither field is under the CRC.
    #[inline]
    pub fn stamp(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.header.stamp(base_offset, leader_epoch);
    }

    /// Makes `millis` the timestamp of every record.
    pub fn set_log_append_time(&mut self, millis: i64) {
        self.header
            .set_max_timestamp(TimestampType::LogAppendTime, millis);
        self.header.seal(&self.body);
    }

    /// Names the producer and the first record's sequence. Costs a CRC, and no compression.
    pub fn set_producer(&mut self, id: ProducerId, epoch: i16, base_sequence: i32) {
        self.header.set_producer(id, epoch, base_sequence);
        self.header.seal(&self.body);
    }

    /// Costs a CRC.
    pub fn set_transactional(&mut self) {
        self.header.set_transactional();
        self.header.seal(&self.body);
    }

    pub fn verify_crc(&self) -> Result<(), BatchError> {
        self.header.verify_crc(&self.body)
    }

    /// Writes the batch to the start of `target`, which has room for it.
    #[inline]
    pub fn copy_to(&self, target: &mut [u8]) {
        target[..HEADER_BYTES].copy_from_slice(self.header.as_bytes());
        target[HEADER_BYTES..self.size()].copy_from_slice(&self.body);
    }

    /// Copies the batches of `items` out of a buffer of which they are a small part, so that they do
    /// not keep it alive. Returns the memory that they then hold.
    pub fn release_buffer<T>(
        items: &mut [T],
        batch: impl Fn(&mut T) -> &mut Self,
        buffer_bytes: usize,
    ) -> usize {
        let bytes: usize = items.iter_mut().map(|item| batch(item).body.len()).sum();
        if 4 * bytes >= buffer_bytes {
            return buffer_bytes;
        }
        let mut copy = Vec::with_capacity(bytes);
        items
            .iter_mut()
            .for_each(|item| copy.extend_from_slice(&batch(item).body));
        let mut copy = Bytes::from(copy);
        for batch in items.iter_mut().map(batch) {
            batch.body = copy.split_to(batch.body.len());
        }
        bytes
    }

    /// A copy of the batch as it is on the wire.
    pub fn to_bytes(&self) -> Bytes {
        [self.header.as_bytes(), &self.body].concat().into()
    }
}
