//! Builds one frame. Small values are copied into one buffer; large bodies are only referred to.

use bytes::Bytes;

use super::Message;
use crate::protocol::Frame;

/// Below this, a copy costs less than a reference count and another entry in a vectored write.
const MIN_SHARED_BYTES: usize = 2048;
const LENGTH_PREFIX_BYTES: usize = 4;
/// Holds a typical Produce reply without growing.
const INITIAL_BYTES: usize = 256;

/// A tag and what writes its value, or `None` for a field that is not sent.
type TaggedField<'a> = Option<(usize, &'a dyn Fn(&mut Writer))>;

pub struct Writer {
    /// Starts with room for the length prefix.
    copied: Vec<u8>,
    /// Each shared body, with the position in `copied` where it belongs.
    shared: Vec<(usize, Bytes)>,
    version: i16,
    flexible: bool,
}

impl Writer {
    pub fn new(version: i16, flexible: bool) -> Self {
        let mut copied = Vec::with_capacity(INITIAL_BYTES);
        copied.extend_from_slice(&[0; LENGTH_PREFIX_BYTES]);
        Self {
            copied,
            shared: Vec::new(),
            version,
            flexible,
        }
    }

    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    #[inline]
    pub fn write<T: Message>(&mut self, value: &T) {
        value.encode(self);
    }

    /// Writes an optional field in a version where it cannot be null.
    pub fn write_or_empty<T: Message>(&mut self, value: &Option<T>) {
        self.write(value.as_ref().unwrap_or(&T::default()));
    }

    #[inline]
    pub(in crate::protocol) fn copy(&mut self, bytes: &[u8]) {
        self.copied.extend_from_slice(bytes);
    }

    #[inline]
    pub(in crate::protocol) fn share(&mut self, bytes: &Bytes) {
        if bytes.len() < MIN_SHARED_BYTES {
            self.copy(bytes);
        } else {
            self.shared.push((self.copied.len(), bytes.clone()));
        }
    }

    /// A string's length; `None` is null.
    #[inline]
    pub(super) fn short_length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.write(&length.map_or(-1, |length| length as i16));
        }
    }

    /// The length of an array or of bytes; `None` is null.
    #[inline]
    pub(in crate::protocol) fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.write(&length.map_or(-1, |length| length as i32));
        }
    }

    /// Writes the tagged fields that end a flexible struct.
    #[inline]
    pub fn tagged_fields<const N: usize>(&mut self, fields: [TaggedField<'_>; N]) {
        if !self.flexible {
            return;
        }
        self.varint(fields.iter().flatten().count());
        for (tag, write_value) in fields.into_iter().flatten() {
            self.tagged_field(tag, write_value);
        }
    }

    /// The value's length goes before it, so the value is written aside first.
    #[cold]
    fn tagged_field(&mut self, tag: usize, write_value: &dyn Fn(&mut Self)) {
        let mut aside = Self::new(self.version, self.flexible);
        write_value(&mut aside);
        let value = &aside.finish().to_bytes()[LENGTH_PREFIX_BYTES..];
        self.varint(tag);
        self.varint(value.len());
        self.copy(value);
    }

    #[inline]
    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.copied.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.copied.push(value as u8);
    }

    /// What was written, behind its length prefix.
    pub fn finish(mut self) -> Frame {
        let shared_bytes: usize = self.shared.iter().map(|(_, body)| body.len()).sum();
        let length = self.copied.len() - LENGTH_PREFIX_BYTES + shared_bytes;
        let prefix = i32::try_from(length).expect("callers keep a frame under 2 GiB");
        self.copied[..LENGTH_PREFIX_BYTES].copy_from_slice(&prefix.to_be_bytes());

        let mut copied = Bytes::from(self.copied);
        let mut chunks = Vec::with_capacity(2 * self.shared.len() + 1);
        let mut emitted = 0;
        for (position, body) in self.shared {
            if position > emitted {
                chunks.push(copied.split_to(position - emitted));
                emitted = position;
            }
            chunks.push(body);
        }
        if !copied.is_empty() {
            chunks.push(copied);
        }
        Frame::new(chunks, LENGTH_PREFIX_BYTES + length)
    }
}
