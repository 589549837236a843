//! Reading the records of a stored or fetched batch. Compaction may have left gaps between their
//! offsets, but each lies in the batch's range.

use bytes::Bytes;

use super::layout::{Plain, RecordLayout, Source, Span, Streamed};
use super::{Batch, BatchError, BatchHeader, TimestampType};
use crate::protocol::compression::Decompressor;
use crate::protocol::{Offset, Str};

/// A record whose parts are slices of its batch's uncompressed buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<RecordHeader>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    /// Brokers do not check that a key is UTF-8, so it is decoded as leniently as in Java.
    pub key: Str,
    pub value: Option<Bytes>,
}

impl Batch {
    /// Decompresses the batch and iterates over its records. The CRC is not checked.
    pub fn records(&self) -> Result<RecordIter, BatchError> {
        Ok(RecordIter {
            header: self.header,
            plain: self.header.compression().decompress(&self.body)?,
            position: 0,
            records_left: self.header.record_count(),
        })
    }

    /// The offset and timestamp of the first record that is at or after both `from` and the time
    /// `at_least`.
    pub fn find_timestamp(
        &self,
        at_least: i64,
        from: Offset,
    ) -> Result<Option<(Offset, i64)>, BatchError> {
        let header = &self.header;
        if header.max_timestamp() < at_least || header.end_offset() <= from {
            return Ok(None);
        }
        match Decompressor::new(header.compression(), &self.body)? {
            None => find_timestamp(Plain::new(&self.body), header, at_least, from),
            Some(stream) => find_timestamp(Streamed::new(stream), header, at_least, from),
        }
    }
}

fn find_timestamp(
    mut source: impl Source,
    header: &BatchHeader,
    at_least: i64,
    from: Offset,
) -> Result<Option<(Offset, i64)>, BatchError> {
    for _ in 0..header.record_count() {
        let (offset, timestamp) = offset_and_timestamp(header, &source.record(|_, _| ())?)?;
        if offset >= from && timestamp >= at_least {
            return Ok(Some((offset, timestamp)));
        }
    }
    Ok(None)
}

#[inline]
fn offset_and_timestamp(
    header: &BatchHeader,
    record: &RecordLayout,
) -> Result<(Offset, i64), BatchError> {
    let offset_delta = i64::from(record.offset_delta);
    if !(0..header.offset_span()).contains(&offset_delta) {
        return Err(BatchError::InvalidRecords(
            "a record's offset is outside its batch",
        ));
    }
    let timestamp = match header.timestamp_type() {
        TimestampType::CreateTime => header.base_timestamp().wrapping_add(record.timestamp_delta),
        TimestampType::LogAppendTime => header.max_timestamp(),
    };
    Ok((header.base_offset() + offset_delta, timestamp))
}

/// A batch's records, in order. It ends after its first error.
#[derive(Clone, Debug)]
pub struct RecordIter {
    header: BatchHeader,
    plain: Bytes,
    position: usize,
    records_left: i32,
}

impl RecordIter {
    /// The size of the uncompressed buffer, which any one record keeps alive.
    pub fn buffer_bytes(&self) -> usize {
        self.plain.len()
    }

    #[inline]
    fn read(&mut self) -> Result<Record, BatchError> {
        let share = |span: Span| self.plain.slice(span);
        let mut source = Plain {
            bytes: &self.plain,
            position: self.position,
        };
        let mut headers = Vec::new();
        let layout = source.record(|key, value| {
            headers.push(RecordHeader {
                key: Str::from_utf8_lossy(share(key)),
                value: value.map(share),
            });
        })?;
        if self.records_left == 1 {
            source.finish()?;
        }
        self.position = source.position;
        let (offset, timestamp) = offset_and_timestamp(&self.header, &layout)?;
        Ok(Record {
            offset,
            timestamp,
            key: layout.key.map(share),
            value: layout.value.map(share),
            headers,
        })
    }
}

impl Iterator for RecordIter {
    type Item = Result<Record, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.records_left <= 0 {
            return None;
        }
        let record = self.read();
        self.records_left = if record.is_ok() {
            self.records_left - 1
        } else {
            0
        };
        Some(record)
    }
}
