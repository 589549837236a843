//! Reads keys and committed offsets in place. The codec's reader would need a copy of each record,
//! and replay reads millions.

use crate::protocol::DecodeError;

pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..length).ok_or(DecodeError::Truncated)
    }

    pub fn i16(&mut self) -> Result<i16, DecodeError> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, DecodeError> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, DecodeError> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn varint(&mut self) -> Result<usize, DecodeError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(value);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    pub fn string(&mut self) -> Result<&'a str, DecodeError> {
        let length = usize::try_from(self.i16()?).ok();
        self.text(length)
    }

    pub fn compact_string(&mut self) -> Result<&'a str, DecodeError> {
        let length = self.varint()?.checked_sub(1);
        self.text(length)
    }

    fn text(&mut self, length: Option<usize>) -> Result<&'a str, DecodeError> {
        let bytes = self.bytes(length.ok_or(DecodeError::UnexpectedNull)?)?;
        str::from_utf8(bytes).map_err(|_| DecodeError::NotUtf8)
    }
}
