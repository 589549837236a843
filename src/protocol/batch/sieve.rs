//! Goes through a batch record by record, and makes a batch of those that are kept.
//!
//! Records are copied byte for byte as they stream past. Only one key is in memory at a time,
//! however far the batch expands.

use super::layout::{Plain, RecordLayout, Source, Span, Streamed, WRONG_LENGTH};
use super::records::offset_and_timestamp;
use super::{Batch, BatchError, BatchHeader, HEADER_BYTES, NO_TIMESTAMP};
use crate::protocol::compression::{Compressor, Decompressor};
use crate::protocol::{MAX_FRAME_BYTES, Offset};

pub const MAX_KEY_BYTES: usize = 1 << 20;
/// The producer may have compressed much harder than we do.
const MAX_GROWTH: usize = 8;
const MIN_OUTPUT_LIMIT_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    Null,
    Bytes(&'a [u8]),
    /// Longer than [`MAX_KEY_BYTES`].
    Oversized,
}

#[derive(Clone, Copy, Debug)]
pub struct RecordHead<'a> {
    pub offset: Offset,
    pub key: Key<'a>,
    pub is_tombstone: bool,
}

pub struct Sieve<'a> {
    header: BatchHeader,
    input: Input<'a>,
    records_left: i32,
    /// Where the current record ends, and its timestamp.
    current: (usize, i64),
    output: Compressor,
    kept: i32,
    max_timestamp: i64,
}

impl<'a> Sieve<'a> {
    pub fn new(batch: &'a Batch) -> Result<Self, BatchError> {
        let compression = batch.header.compression();
        let records = match Decompressor::new(compression, &batch.body)? {
            None => Records::Plain(Plain::new(&batch.body)),
            Some(stream) => Records::Streamed(Streamed::new(stream)),
        };
        Ok(Self {
            header: batch.header,
            input: Input {
                records,
                head: Vec::new(),
            },
            records_left: batch.header.record_count(),
            current: (0, NO_TIMESTAMP),
            output: Compressor::new(compression),
            kept: 0,
            max_timestamp: NO_TIMESTAMP,
        })
    }

    /// How many bytes of uncompressed records have been read.
    pub fn position(&self) -> usize {
        self.input.position()
    }

    /// Moves on to the next record. The last one is dropped unless it was kept.
    pub fn advance(&mut self) -> Result<Option<RecordHead<'_>>, BatchError> {
        let input = &mut self.input;
        input
            .records
            .take(self.current.0 - input.position(), |_| ())?;
        if self.records_left == 0 {
            return input.finish().map(|()| None);
        }
        self.records_left -= 1;
        input.head.clear();

        let start = input.position();
        let length = usize::try_from(input.varint()?).map_err(|_| WRONG_LENGTH)?;
        let end = input.position() + length;
        let _unused_attributes = input.byte()?;
        let layout = RecordLayout {
            timestamp_delta: input.varlong()?,
            offset_delta: input.varint()?,
            key: None,
            value: None,
        };
        let key_bytes = usize::try_from(input.varint()?).ok();
        let key_start = input.position() - start;
        let key: Option<Span> = key_bytes.map(|bytes| key_start..key_start + bytes);
        let is_oversized = key_bytes.is_some_and(|bytes| bytes > MAX_KEY_BYTES);
        let is_tombstone = !is_oversized && {
            input.skip(key_bytes.unwrap_or(0))?;
            input.varint()? < 0
        };
        if input.position() > end {
            return Err(WRONG_LENGTH);
        }
        let (offset, timestamp) = offset_and_timestamp(&self.header, &layout)?;
        self.current = (end, timestamp);
        let key = match key {
            None => Key::Null,
            Some(_) if is_oversized => Key::Oversized,
            Some(span) => Key::Bytes(&input.head[span]),
        };
        Ok(Some(RecordHead {
            offset,
            key,
            is_tombstone,
        }))
    }

    /// Keeps the record that `advance` has just returned.
    pub fn keep(&mut self) -> Result<(), BatchError> {
        let (end, timestamp) = self.current;
        let limit = self.max_output_bytes();
        let (input, output) = (&mut self.input, &mut self.output);
        output.write(&input.head);
        input.records.take(end - input.position(), |bytes| {
            if output.output_bytes() <= limit {
                output.write(bytes);
            }
        })?;
        self.kept += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
        check_size(output.output_bytes(), limit)
    }

    /// The batch of the records kept, in the same codec, or of none.
    pub fn finish(self) -> Result<Batch, BatchError> {
        if self.kept == 0 {
            return Ok(Batch::emptied(self.header));
        }
        let limit = self.max_output_bytes();
        let body = self.output.finish();
        check_size(body.len(), limit)?;
        Ok(Batch {
            header: self.header.thinned(self.kept, self.max_timestamp, &body),
            body: body.into(),
        })
    }

    fn max_output_bytes(&self) -> usize {
        (MAX_GROWTH * self.header.size())
            .clamp(MIN_OUTPUT_LIMIT_BYTES, MAX_FRAME_BYTES - HEADER_BYTES)
    }
}

fn check_size(size: usize, limit: usize) -> Result<(), BatchError> {
    match size <= limit {
        true => Ok(()),
        false => Err(BatchError::InvalidRecords(
            "compressed again, they take many times the space",
        )),
    }
}

enum Records<'a> {
    Plain(Plain<'a>),
    Streamed(Streamed<'a>),
}

impl Records<'_> {
    #[inline]
    fn take(&mut self, length: usize, sink: impl FnMut(&[u8])) -> Result<(), BatchError> {
        match self {
            Self::Plain(source) => source.take(length, sink),
            Self::Streamed(source) => source.take(length, sink),
        }
    }
}

/// Remembers what is read through it, since the verdict on a record comes after its key.
struct Input<'a> {
    records: Records<'a>,
    head: Vec<u8>,
}

impl Source for Input<'_> {
    #[inline]
    fn position(&self) -> usize {
        match &self.records {
            Records::Plain(source) => source.position(),
            Records::Streamed(source) => source.position(),
        }
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        let byte = match &mut self.records {
            Records::Plain(source) => source.byte(),
            Records::Streamed(source) => source.byte(),
        }?;
        self.head.push(byte);
        Ok(byte)
    }

    #[inline]
    fn take(&mut self, length: usize, mut sink: impl FnMut(&[u8])) -> Result<(), BatchError> {
        self.records.take(length, |bytes| {
            self.head.extend_from_slice(bytes);
            sink(bytes);
        })
    }

    fn is_exhausted(&mut self) -> Result<bool, BatchError> {
        match &mut self.records {
            Records::Plain(source) => source.is_exhausted(),
            Records::Streamed(source) => source.is_exhausted(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Compression;
    use crate::protocol::batch::{BatchBuilder, Record};

    fn records(batch: &Batch) -> Vec<Record> {
        batch.records().unwrap().map(Result::unwrap).collect()
    }

    #[test]
    fn kept_records_come_through_unchanged_in_every_codec_at_any_size() {
        for (compression, value_bytes) in Compression::ALL
            .into_iter()
            .flat_map(|codec| [(codec, 3), (codec, 70_000)])
        {
            let mut builder = BatchBuilder::new();
            for number in 0..7 {
                let value = vec![number; value_bytes];
                let value = Some(&value[..]).filter(|_| number != 2);
                let header = ("name", Some(&[number][..]));
                builder.append(100 - i64::from(number), Some(&[number]), value, [header]);
            }
            let batch = builder.finish(compression);
            let mut sieve = Sieve::new(&batch).unwrap();
            while let Some(head) = sieve.advance().unwrap() {
                assert_eq!(head.key, Key::Bytes(&[head.offset.0 as u8]));
                assert_eq!(head.is_tombstone, head.offset.0 == 2);
                if head.offset.0 % 3 != 0 {
                    sieve.keep().unwrap();
                }
            }
            let thinned = sieve.finish().unwrap();
            let thinned = Batch::split_from(&mut thinned.to_bytes()).unwrap().unwrap();
            thinned.verify_crc().unwrap();
            let mut expected = records(&batch);
            expected.retain(|record| record.offset.0 % 3 != 0);
            assert_eq!(records(&thinned), expected);
            let header = thinned.header;
            assert_eq!(header.compression(), compression);
            assert_eq!((header.offset_span(), header.max_timestamp()), (7, 99));
        }
    }

    #[test]
    fn an_oversized_key_is_kept_without_being_held() {
        let mut builder = BatchBuilder::new();
        builder.append(0, Some(&vec![1; MAX_KEY_BYTES + 1]), None, []);
        let batch = builder.finish(Compression::Lz4);
        let mut sieve = Sieve::new(&batch).unwrap();
        assert_eq!(sieve.advance().unwrap().unwrap().key, Key::Oversized);
        sieve.keep().unwrap();
        assert!(sieve.input.head.capacity() < 100);
        assert_eq!(records(&sieve.finish().unwrap()), records(&batch));
    }
}
