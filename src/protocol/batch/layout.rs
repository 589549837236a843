//! The one parser of records. It finds where a record's parts lie and steps over their bytes, so
//! it runs the same on a slice as on a stream that is being decompressed, and allocates nothing.

use std::ops::Range;

use super::BatchError::{self, InvalidRecords};
use crate::protocol::compression::Decompressor;

/// Two bytes of a header become 64 in a consumer's memory, so their number is bounded.
pub const MAX_HEADERS_PER_RECORD: usize = 100_000;

const CUT_SHORT: BatchError = InvalidRecords("they end before the last record does");
pub const WRONG_LENGTH: BatchError = InvalidRecords("a record's length is not that of its fields");
const VARINT_TOO_LONG: BatchError = InvalidRecords("a variable-length integer is too long");

/// Positions among a batch's uncompressed records.
pub type Span = Range<usize>;

pub struct RecordLayout {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<Span>,
    pub value: Option<Span>,
}

/// A batch's uncompressed records, read once from start to end.
pub trait Source: Sized {
    fn position(&self) -> usize;
    fn byte(&mut self) -> Result<u8, BatchError>;
    /// Hands the next `length` bytes to `sink`, in any number of pieces.
    fn take(&mut self, length: usize, sink: impl FnMut(&[u8])) -> Result<(), BatchError>;
    fn is_exhausted(&mut self) -> Result<bool, BatchError>;

    #[inline(always)]
    fn skip(&mut self, length: usize) -> Result<(), BatchError> {
        self.take(length, |_| ())
    }

    /// Reads the next record, giving the key and value of each header to `visit_header`.
    #[inline(always)]
    fn record(
        &mut self,
        mut visit_header: impl FnMut(Span, Option<Span>),
    ) -> Result<RecordLayout, BatchError> {
        let length = usize::try_from(self.varint()?).map_err(|_| WRONG_LENGTH)?;
        let end = self.position() + length;
        let _unused_attributes = self.byte()?;
        let layout = RecordLayout {
            timestamp_delta: self.varlong()?,
            offset_delta: self.varint()?,
            key: self.field(end)?,
            value: self.field(end)?,
        };
        let header_count = self.varint()?;
        if !(0..=MAX_HEADERS_PER_RECORD as i32).contains(&header_count) {
            return Err(InvalidRecords(
                "a record's header count is negative or above the limit",
            ));
        }
        for _ in 0..header_count {
            let key = self
                .field(end)?
                .ok_or(InvalidRecords("a header's key is null"))?;
            visit_header(key, self.field(end)?);
        }
        if self.position() != end {
            return Err(WRONG_LENGTH);
        }
        Ok(layout)
    }

    /// Checks that nothing follows the last record.
    fn finish(&mut self) -> Result<(), BatchError> {
        if self.is_exhausted()? {
            Ok(())
        } else {
            Err(InvalidRecords(
                "bytes follow the last record that the header counts",
            ))
        }
    }

    /// Steps over a length and that many bytes, in a record that ends at `end`. `None` is null.
    #[inline(always)]
    fn field(&mut self, end: usize) -> Result<Option<Span>, BatchError> {
        let length = match self.varint()? {
            length @ 0.. => length as usize,
            -1 => return Ok(None),
            // Java would read null here, but librdkafka stops at it.
            _ => return Err(WRONG_LENGTH),
        };
        let span = self.position()..self.position() + length;
        if span.end > end {
            return Err(WRONG_LENGTH);
        }
        self.skip(length)?;
        Ok(Some(span))
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<i32, BatchError> {
        self.zigzag::<32>().map(|value| value as i32)
    }

    #[inline(always)]
    fn varlong(&mut self) -> Result<i64, BatchError> {
        self.zigzag::<64>()
    }

    /// A signed integer of at most `BITS` bits, seven to a byte, with the sign in the lowest.
    #[inline(always)]
    fn zigzag<const BITS: u32>(&mut self) -> Result<i64, BatchError> {
        let mut byte = self.byte()?;
        let mut value = u64::from(byte & 0x7f);
        let mut shift = 0;
        while byte >= 0x80 {
            byte = self.byte()?;
            shift += 7;
            if shift + 7 > BITS && byte >> (BITS - shift) != 0 {
                return Err(VARINT_TOO_LONG);
            }
            value |= u64::from(byte & 0x7f) << shift;
        }
        Ok((value >> 1) as i64 ^ -((value & 1) as i64))
    }
}

/// Records that are all in memory.
pub struct Plain<'a> {
    pub bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Plain<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }
}

impl Source for Plain<'_> {
    #[inline(always)]
    fn position(&self) -> usize {
        self.position
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, BatchError> {
        let byte = *self.bytes.get(self.position).ok_or(CUT_SHORT)?;
        self.position += 1;
        Ok(byte)
    }

    #[inline(always)]
    fn take(&mut self, length: usize, mut sink: impl FnMut(&[u8])) -> Result<(), BatchError> {
        if self.position + length > self.bytes.len() {
            return Err(CUT_SHORT);
        }
        sink(&self.bytes[self.position..self.position + length]);
        self.position += length;
        Ok(())
    }

    fn is_exhausted(&mut self) -> Result<bool, BatchError> {
        Ok(self.position == self.bytes.len())
    }
}

/// Records that are decompressed as they are read.
pub struct Streamed<'a> {
    decompressor: Decompressor<'a>,
    /// The position of the current chunk's first byte.
    chunk_start: usize,
    /// How much of the current chunk has been read.
    consumed: usize,
}

impl<'a> Streamed<'a> {
    pub fn new(decompressor: Decompressor<'a>) -> Self {
        Self {
            decompressor,
            chunk_start: 0,
            consumed: 0,
        }
    }

    #[inline(always)]
    fn unread_bytes(&self) -> usize {
        self.decompressor.chunk().len() - self.consumed
    }

    /// Drops the rest of the current chunk. False if it was the last.
    #[cold]
    fn next_chunk(&mut self) -> Result<bool, BatchError> {
        self.chunk_start += self.decompressor.chunk().len();
        self.consumed = 0;
        Ok(self.decompressor.advance()?)
    }
}

impl Source for Streamed<'_> {
    #[inline(always)]
    fn position(&self) -> usize {
        self.chunk_start + self.consumed
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, BatchError> {
        loop {
            if let Some(&byte) = self.decompressor.chunk().get(self.consumed) {
                self.consumed += 1;
                return Ok(byte);
            }
            if !self.next_chunk()? {
                return Err(CUT_SHORT);
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, mut length: usize, mut sink: impl FnMut(&[u8])) -> Result<(), BatchError> {
        while length > self.unread_bytes() {
            sink(&self.decompressor.chunk()[self.consumed..]);
            length -= self.unread_bytes();
            if !self.next_chunk()? {
                return Err(CUT_SHORT);
            }
        }
        sink(&self.decompressor.chunk()[self.consumed..self.consumed + length]);
        self.consumed += length;
        Ok(())
    }

    fn is_exhausted(&mut self) -> Result<bool, BatchError> {
        Ok(self.unread_bytes() == 0 && !self.next_chunk()?)
    }
}
