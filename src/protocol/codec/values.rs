//! The codec of everything that is not a declared struct: numbers, ids, strings, bytes, arrays,
//! and their nullable forms.

use bytes::Bytes;

use super::{DecodeError, MAX_STRING_BYTES, Message, Reader, Writer};
use crate::protocol::{ErrorCode, Float, LeaderEpoch, NodeId, Offset, ProducerId, Str, TopicId};

/// An array starts with room for at most this many elements, and grows as more really arrive.
const MAX_RESERVED_ELEMENTS: usize = 64;

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Message for $type {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.fixed().map(Self::from_be_bytes)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer) {
                writer.copy(&self.to_be_bytes());
            }
        }
    )*};
}
integers!(i8, i16, u16, i32, i64);

macro_rules! wrapped_integers {
    ($($type:ty),*) => {$(
        impl Message for $type {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.read().map(Self)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer) {
                writer.write(&self.0);
            }
        }
    )*};
}
wrapped_integers!(ErrorCode, Float, LeaderEpoch, NodeId, Offset, ProducerId);

impl Message for bool {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(reader.read::<i8>()? != 0)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        writer.write(&i8::from(*self));
    }
}

impl Message for TopicId {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.fixed().map(Self)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        writer.copy(&self.0);
    }
}

impl Message for Str {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader
            .read::<Option<Self>>()?
            .ok_or(DecodeError::UnexpectedNull)
    }

    /// Cuts off what does not fit, as an error message that quotes a client's longest string won't.
    #[inline]
    fn encode(&self, writer: &mut Writer) {
        let length = self.floor_char_boundary(MAX_STRING_BYTES);
        writer.short_length(Some(length));
        writer.copy(&self.as_bytes()[..length]);
    }
}

impl Message for Option<Str> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let Some(length) = reader.short_length()? else {
            return Ok(None);
        };
        if length > MAX_STRING_BYTES {
            return Err(DecodeError::StringTooLong);
        }
        Str::from_utf8(reader.share(length)?)
            .map(Some)
            .map_err(|_| DecodeError::NotUtf8)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        match self {
            Some(text) => writer.write(text),
            None => writer.short_length(None),
        }
    }
}

impl Message for Bytes {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader
            .read::<Option<Self>>()?
            .ok_or(DecodeError::UnexpectedNull)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        writer.length(Some(self.len()));
        writer.share(self);
    }
}

impl Message for Option<Bytes> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader
            .length()?
            .map(|length| reader.share(length))
            .transpose()
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        match self {
            Some(bytes) => writer.write(bytes),
            None => writer.length(None),
        }
    }
}

impl<T: Message> Message for Vec<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader
            .read::<Option<Self>>()?
            .ok_or(DecodeError::UnexpectedNull)
    }

    fn encode(&self, writer: &mut Writer) {
        writer.length(Some(self.len()));
        for element in self {
            writer.write(element);
        }
    }
}

impl<T: Message> Message for Option<Vec<T>> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let Some(count) = reader.length()? else {
            return Ok(None);
        };
        reader.admit_elements(count)?;
        let mut elements = Vec::with_capacity(count.min(MAX_RESERVED_ELEMENTS));
        for _ in 0..count {
            elements.push(reader.read()?);
        }
        Ok(Some(elements))
    }

    fn encode(&self, writer: &mut Writer) {
        match self {
            Some(elements) => writer.write(elements),
            None => writer.length(None),
        }
    }
}

/// A declared struct. It has no length that could say null, so a nullable one has a byte before it.
pub trait Structure: Message {}

impl<T: Structure> Message for Option<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let is_present = reader.read::<i8>()? >= 0;
        is_present.then(|| reader.read()).transpose()
    }

    fn encode(&self, writer: &mut Writer) {
        match self {
            Some(structure) => {
                writer.write(&1_i8);
                writer.write(structure);
            }
            None => writer.write(&-1_i8),
        }
    }
}
