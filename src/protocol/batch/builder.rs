//! Writing records into a new batch.

use bytes::{Bytes, BytesMut};

use super::{Batch, BatchHeader, HEADER_BYTES, NO_TIMESTAMP};
use crate::protocol::{Compression, ProducerId};

/// A header's key and value.
type Header<'a> = (&'a str, Option<&'a [u8]>);

/// Collects records with consecutive offsets. The caller bounds the batch, by [`size`](Self::size)
/// and [`record_size`](Self::record_size).
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    /// Room for the batch's header, then the records.
    records: Vec<u8>,
    record_count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl BatchBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    /// With room for `bytes` of records.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut records = Vec::with_capacity(HEADER_BYTES + bytes);
        records.resize(HEADER_BYTES, 0);
        Self {
            records,
            record_count: 0,
            base_timestamp: 0,
            max_timestamp: NO_TIMESTAMP,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    /// Of the whole batch so far, in bytes, before compression.
    pub fn size(&self) -> usize {
        self.records.len()
    }

    /// By how many bytes appending this record next would grow the batch.
    pub fn record_size<'a>(
        &self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) -> usize {
        let (length, _) = self.measure(timestamp, key, value, headers.into_iter());
        varint_size(length as i64) + length
    }

    /// Copies a record in. Pass `[]` for no headers.
    pub fn append<'a>(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>, IntoIter: Clone>,
    ) {
        if self.is_empty() {
            self.base_timestamp = timestamp;
        }
        let headers = headers.into_iter();
        let (length, header_count) = self.measure(timestamp, key, value, headers.clone());
        self.records.reserve(varint_size(length as i64) + length);

        self.put_varint(length as i64);
        self.records.push(0); // The attributes, of which none is defined.
        self.put_varint(self.timestamp_delta(timestamp));
        self.put_varint(self.record_count.into());
        self.put_field(key);
        self.put_field(value);
        self.put_varint(header_count);
        for (key, value) in headers {
            self.put_field(Some(key.as_bytes()));
            self.put_field(value);
        }
        self.record_count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    /// The batch starts at offset 0, and names no producer until [`Batch::set_producer`].
    pub fn finish(self, compression: Compression) -> Batch {
        let OutgoingBatch { mut header, bytes } = self.finish_outgoing(compression);
        let body = bytes.slice(HEADER_BYTES..);
        header.seal(&body);
        Batch { header, body }
    }

    /// Like [`finish`](Self::finish), but leaves the CRC until the producer is known.
    pub fn finish_outgoing(self, compression: Compression) -> OutgoingBatch {
        assert!(!self.is_empty(), "a batch needs a record");
        let mut bytes = self.records;
        if compression != Compression::None {
            bytes.drain(..HEADER_BYTES);
            bytes = [&[0; HEADER_BYTES][..], &compression.compress(bytes)].concat();
        }
        let header = BatchHeader::new(
            compression,
            self.record_count,
            self.base_timestamp,
            self.max_timestamp,
            &bytes[HEADER_BYTES..],
        );
        OutgoingBatch {
            header,
            bytes: bytes.into(),
        }
    }

    /// The next record's length after its length field, and the number of its headers.
    fn measure<'a>(
        &self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl Iterator<Item = Header<'a>>,
    ) -> (usize, i64) {
        let mut length = size_of::<u8>()
            + varint_size(self.timestamp_delta(timestamp))
            + varint_size(self.record_count.into())
            + field_size(key)
            + field_size(value);
        let mut header_count = 0;
        for (key, value) in headers {
            length += field_size(Some(key.as_bytes())) + field_size(value);
            header_count += 1;
        }
        (length + varint_size(header_count), header_count)
    }

    #[inline]
    fn timestamp_delta(&self, timestamp: i64) -> i64 {
        if self.is_empty() {
            0
        } else {
            timestamp.wrapping_sub(self.base_timestamp)
        }
    }

    #[inline]
    fn put_field(&mut self, field: Option<&[u8]>) {
        self.put_varint(field.map_or(-1, |bytes| bytes.len() as i64));
        self.records.extend_from_slice(field.unwrap_or_default());
    }

    #[inline]
    fn put_varint(&mut self, value: i64) {
        let mut rest = zigzag(value);
        while rest >= 0x80 {
            self.records.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.records.push(rest as u8);
    }
}

/// A batch in one buffer, as a Produce request carries it.
#[derive(Debug)]
pub struct OutgoingBatch {
    header: BatchHeader,
    bytes: Bytes,
}

impl OutgoingBatch {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Names the producer and the first record's sequence.
    pub fn set_producer(&mut self, id: ProducerId, epoch: i16, base_sequence: i32) {
        self.header.set_producer(id, epoch, base_sequence);
    }

    pub fn set_transactional(&mut self) {
        self.header.set_transactional();
    }

    /// The batch as it goes on the wire. Costs a CRC, and a copy only while an earlier result is
    /// still in use.
    pub fn seal(&mut self) -> Bytes {
        let mut bytes = BytesMut::from(std::mem::take(&mut self.bytes));
        self.header.seal(&bytes[HEADER_BYTES..]);
        bytes[..HEADER_BYTES].copy_from_slice(self.header.as_bytes());
        self.bytes = bytes.freeze();
        self.bytes.clone()
    }
}

#[inline]
fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint_size(bytes.len() as i64) + bytes.len())
}

#[inline]
fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

/// Moves the sign to the lowest bit, so that small negative numbers are short too.
#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_sealed_in_place_unless_an_earlier_attempt_still_holds_it() {
        let mut builder = BatchBuilder::new();
        builder.append(0, None, Some(b"value"), []);
        let mut outgoing = builder.finish_outgoing(Compression::None);
        let address = outgoing.bytes.as_ptr();
        let attempts = [0, 1].map(|epoch| {
            outgoing.set_producer(ProducerId(1), epoch, 0);
            outgoing.seal()
        });
        assert_eq!(attempts[0].as_ptr(), address);
        for (epoch, mut bytes) in (0..).zip(attempts) {
            let batch = Batch::split_from(&mut bytes).unwrap().unwrap();
            batch.verify_crc().unwrap();
            assert_eq!(batch.header.producer_epoch(), epoch);
        }
    }
}
