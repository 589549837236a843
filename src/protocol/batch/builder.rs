//! Writing records into a new batch.

use super::{Batch, BatchHeader, HEADER_BYTES, NO_TIMESTAMP};
use crate::protocol::Compression;

/// A header's key and value.
type Header<'a> = (&'a str, Option<&'a [u8]>);

/// Collects records with consecutive offsets. The caller bounds the batch, by [`size`](Self::size)
/// and [`record_size`](Self::record_size).
#[derive(Clone, Debug, Default)]
pub struct BatchBuilder {
    records: Vec<u8>,
    record_count: i32,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            records: Vec::with_capacity(bytes),
            ..Self::default()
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
        HEADER_BYTES + self.records.len()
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
            (self.base_timestamp, self.max_timestamp) = (timestamp, NO_TIMESTAMP);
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
        assert!(!self.is_empty(), "a batch needs a record");
        let body = compression.compress(self.records);
        let header = BatchHeader::new(
            compression,
            self.record_count,
            self.base_timestamp,
            self.max_timestamp,
            &body,
        );
        Batch {
            header,
            body: body.into(),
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
