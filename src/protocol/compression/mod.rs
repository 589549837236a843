//! The four codecs of a record batch.
//!
//! Decompression is a stream of chunks, so checking a batch takes little memory however much it
//! holds, and it stops at [`MAX_DECOMPRESSED_BYTES`]. Each thread reuses one chunk buffer and one
//! state for each codec: setting those up costs more than a small batch does.

mod compressor;
mod gzip;
mod lz4;
mod snappy;
mod zstandard;

use std::cell::Cell;
use std::fmt;

use bytes::Bytes;

pub(super) use self::compressor::Compressor;
use super::MAX_FRAME_BYTES;

/// The most that a batch's records may expand to: what the largest frame could hold uncompressed.
pub const MAX_DECOMPRESSED_BYTES: usize = MAX_FRAME_BYTES;

/// The chunk size where the format leaves it to us. It stays in the second-level cache.
const CHUNK_BYTES: usize = 128 << 10;
/// A buffer or a state that an unusual batch grew past this is freed instead of reused.
const MAX_REUSED_BYTES: usize = 10 << 20;

thread_local! {
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// In the order of their ids.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// As Kafka's `compression.type` spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub fn compress(self, plain: Vec<u8>) -> Vec<u8> {
        self.compress_at(None, plain)
    }

    /// Only gzip and zstd have levels.
    pub fn compress_at(self, level: Option<i32>, plain: Vec<u8>) -> Vec<u8> {
        match self {
            Self::None => plain,
            Self::Gzip => gzip::compress(&plain, level),
            Self::Snappy => snappy::compress(&plain),
            Self::Lz4 => lz4::compress(&plain),
            Self::Zstd => zstandard::compress(&plain, level),
        }
    }

    /// All of the content at once. Uncompressed input is shared, not copied.
    pub fn decompress(self, input: &Bytes) -> Result<Bytes, DecompressError> {
        let Some(mut decompressor) = Decompressor::new(self, input)? else {
            return Ok(input.clone());
        };
        let mut plain = Vec::new();
        while decompressor.advance()? {
            plain.extend_from_slice(decompressor.chunk());
        }
        Ok(plain.into())
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("the records expand to more than {} MiB", MAX_DECOMPRESSED_BYTES >> 20)]
    TooLarge,
    #[error("the records cannot be decompressed: {0}")]
    Invalid(&'static str),
}

enum Decoder<'a> {
    Gzip(gzip::Decoder),
    Snappy(snappy::Decoder<'a>),
    Lz4(lz4::Decoder<'a>),
    Zstd(zstandard::Decoder<'a>),
}

/// The content of compressed bytes, a chunk at a time.
pub(super) struct Decompressor<'a> {
    decoder: Decoder<'a>,
    /// Longer than the chunk, so that it need not be zeroed again for the next one.
    buffer: Vec<u8>,
    chunk_bytes: usize,
    total_bytes: usize,
}

impl<'a> Decompressor<'a> {
    /// `None` if there is nothing to undo.
    pub fn new(
        compression: Compression,
        input: &'a Bytes,
    ) -> Result<Option<Self>, DecompressError> {
        let decoder = match compression {
            Compression::None => return Ok(None),
            Compression::Gzip => Decoder::Gzip(gzip::Decoder::new(input)),
            Compression::Snappy => Decoder::Snappy(snappy::Decoder::new(input)?),
            Compression::Lz4 => Decoder::Lz4(lz4::Decoder::new(input)?),
            Compression::Zstd => Decoder::Zstd(zstandard::Decoder::new(input)),
        };
        Ok(Some(Self {
            decoder,
            buffer: SPARE_BUFFER.take(),
            chunk_bytes: 0,
            total_bytes: 0,
        }))
    }

    #[inline]
    pub fn chunk(&self) -> &[u8] {
        &self.buffer[..self.chunk_bytes]
    }

    /// Moves to the next chunk, which is never empty. False once the input has ended properly.
    pub fn advance(&mut self) -> Result<bool, DecompressError> {
        self.chunk_bytes = 0;
        while self.chunk_bytes == 0 {
            let next = match &mut self.decoder {
                Decoder::Gzip(decoder) => decoder.next_chunk(&mut self.buffer),
                Decoder::Snappy(decoder) => decoder.next_chunk(&mut self.buffer),
                Decoder::Lz4(decoder) => decoder.next_chunk(&mut self.buffer),
                Decoder::Zstd(decoder) => decoder.next_chunk(&mut self.buffer),
            };
            let Some(length) = next? else {
                return Ok(false);
            };
            self.chunk_bytes = length;
        }
        self.total_bytes += self.chunk_bytes;
        if self.total_bytes > MAX_DECOMPRESSED_BYTES {
            return Err(DecompressError::TooLarge);
        }
        Ok(true)
    }
}

impl Drop for Decompressor<'_> {
    fn drop(&mut self) {
        if self.buffer.capacity() <= MAX_REUSED_BYTES {
            SPARE_BUFFER.set(std::mem::take(&mut self.buffer));
        }
    }
}

/// How many bytes a decoder put at the start of the buffer, which may be none; `None` at the end.
type NextChunk = Result<Option<usize>, DecompressError>;

/// The first `length` bytes of `buffer`, whatever they hold.
fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        // Fresh zeroed memory is not touched until it is written, and nothing old needs copying.
        *buffer = vec![0; length];
    }
    &mut buffer[..length]
}
