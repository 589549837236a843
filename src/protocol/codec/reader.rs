//! A cursor over one frame. Every length is checked against the bytes that are really there.

use bytes::Bytes;

use super::{DecodeError, Message};

pub struct Reader<'a> {
    frame: &'a Bytes,
    /// The unread part of `frame`. Advancing a plain slice touches no reference count.
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    /// One byte on the wire can become a hundred in memory, so elements are counted as well.
    elements_left: usize,
}

impl<'a> Reader<'a> {
    pub fn new(frame: &'a Bytes, version: i16, flexible: bool, max_elements: usize) -> Self {
        Self {
            frame,
            rest: frame,
            version,
            flexible,
            elements_left: max_elements,
        }
    }

    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn remaining_bytes(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn read<T: Message>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (bytes, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// The next `length` bytes, as a slice of the frame.
    #[inline]
    pub(in crate::protocol) fn share(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        Ok(self.frame.slice_ref(self.take(length)?))
    }

    /// A string's length; `None` is null.
    #[inline]
    pub(super) fn short_length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            return Ok(self.varint()?.checked_sub(1));
        }
        Ok(usize::try_from(self.read::<i16>()?).ok())
    }

    /// The length of an array or of bytes; `None` is null.
    #[inline]
    pub(super) fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            return Ok(self.varint()?.checked_sub(1));
        }
        Ok(usize::try_from(self.read::<i32>()?).ok())
    }

    /// Admits `count` elements, each of which takes at least a byte.
    #[inline]
    pub(super) fn admit_elements(&mut self, count: usize) -> Result<(), DecodeError> {
        if count > self.rest.len() {
            return Err(DecodeError::Truncated);
        }
        let left = self.elements_left.checked_sub(count);
        self.elements_left = left.ok_or(DecodeError::TooManyElements)?;
        Ok(())
    }

    /// Reads the tagged fields that end a flexible struct. `visit` sees each one's bytes alone,
    /// and whatever it leaves unread is skipped.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut visit: impl FnMut(usize, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        let count = self.varint()?;
        self.admit_elements(count)?;
        for _ in 0..count {
            let tag = self.varint()?;
            let length = self.varint()?;
            let field = self.take(length)?;
            let after = std::mem::replace(&mut self.rest, field);
            visit(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(DecodeError::Truncated)
    }

    #[inline]
    fn varint(&mut self) -> Result<usize, DecodeError> {
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                let value = u32::try_from(value).map_err(|_| DecodeError::VarintTooLong)?;
                return Ok(value as usize);
            }
        }
        Err(DecodeError::VarintTooLong)
    }
}
