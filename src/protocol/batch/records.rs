//! Reading the records of a stored or fetched batch. Compaction may have left gaps between their
//! offsets, but each lies in the batch's range.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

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

/// Where a record lies in its batch's uncompressed buffer, which is shorter than 4 GiB.
#[derive(Clone, Debug)]
pub struct RecordPlace {
    pub offset: Offset,
    pub timestamp: i64,
    key: Option<Range<u32>>,
    value: Option<Range<u32>>,
    /// Where the record starts, if it has headers. They are found again when asked for.
    with_headers_at: Option<u32>,
}

impl RecordPlace {
    #[inline]
    pub fn key(&self) -> Option<Span> {
        self.key.as_ref().map(widen)
    }

    #[inline]
    pub fn value(&self) -> Option<Span> {
        self.value.as_ref().map(widen)
    }

    /// Each header's key and value, in the buffer that the record was found in.
    #[inline]
    pub fn headers(&self, buffer: &[u8]) -> SmallVec<[(Span, Option<Span>); 4]> {
        let mut headers = SmallVec::new();
        if let Some(start) = self.with_headers_at {
            let mut source = Plain {
                bytes: buffer,
                position: start as usize,
            };
            let parsed = source.record(|key, value| headers.push((key, value)));
            parsed.expect("it has been parsed before");
        }
        headers
    }
}

#[inline]
fn widen(span: &Range<u32>) -> Span {
    span.start as usize..span.end as usize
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
pub(super) fn offset_and_timestamp(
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
    /// The uncompressed records.
    pub fn buffer(&self) -> &Bytes {
        &self.plain
    }

    /// Like `next`, but it neither allocates nor counts a reference to the buffer.
    #[inline]
    pub fn next_place(&mut self) -> Option<Result<RecordPlace, BatchError>> {
        if self.records_left <= 0 {
            return None;
        }
        let place = self.read();
        self.records_left = if place.is_ok() {
            self.records_left - 1
        } else {
            0
        };
        Some(place)
    }

    #[inline]
    fn read(&mut self) -> Result<RecordPlace, BatchError> {
        let start = self.position;
        let mut source = Plain {
            bytes: &self.plain,
            position: start,
        };
        let mut with_headers_at = None;
        let layout = source.record(|_, _| with_headers_at = Some(start as u32))?;
        if self.records_left == 1 {
            source.finish()?;
        }
        self.position = source.position;
        let (offset, timestamp) = offset_and_timestamp(&self.header, &layout)?;
        let narrow = |span: Span| span.start as u32..span.end as u32;
        Ok(RecordPlace {
            offset,
            timestamp,
            key: layout.key.map(narrow),
            value: layout.value.map(narrow),
            with_headers_at,
        })
    }
}

impl Iterator for RecordIter {
    type Item = Result<Record, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let place = self.next_place()?;
        let share = |span: Span| self.plain.slice(span);
        let header = |(key, value): (Span, Option<Span>)| RecordHeader {
            key: Str::from_utf8_lossy(share(key)),
            value: value.map(share),
        };
        Some(place.map(|place| Record {
            offset: place.offset,
            timestamp: place.timestamp,
            key: place.key().map(share),
            value: place.value().map(share),
            headers: place.headers(&self.plain).into_iter().map(header).collect(),
        }))
    }
}
