//! Compresses content that comes in pieces, without holding more than a block of it.

use std::io::Write as _;

use flate2::write::GzEncoder;

use super::{Compression, lz4, snappy, zstandard};

const BLOCK_BYTES: usize = 64 << 10;
const IN_MEMORY: &str = "writing to memory cannot fail";

pub struct Compressor {
    compression: Compression,
    block: Vec<u8>,
    /// Begun with the second block: setting one up costs more than a small batch does.
    stream: Option<Stream>,
}

enum Stream {
    Plain(Vec<u8>),
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Snappy(Vec<u8>),
    Lz4(Vec<u8>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        Self {
            compression,
            block: Vec::new(),
            stream: None,
        }
    }

    pub fn write(&mut self, mut plain: &[u8]) {
        while let Some(filling) = plain.split_off(..BLOCK_BYTES - self.block.len()) {
            self.block.extend_from_slice(filling);
            let stream = (self.stream).get_or_insert_with(|| Stream::new(self.compression));
            stream.write(&self.block);
            self.block.clear();
        }
        self.block.extend_from_slice(plain);
    }

    /// How much has come out so far.
    pub fn output_bytes(&self) -> usize {
        match &self.stream {
            None => 0,
            Some(Stream::Plain(output) | Stream::Snappy(output) | Stream::Lz4(output)) => {
                output.len()
            }
            Some(Stream::Gzip(encoder)) => encoder.get_ref().len(),
            Some(Stream::Zstd(encoder)) => encoder.get_ref().len(),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        let Some(mut stream) = self.stream else {
            return self.compression.compress(self.block);
        };
        stream.write(&self.block);
        match stream {
            Stream::Plain(output) | Stream::Snappy(output) => output,
            Stream::Lz4(output) => lz4::end(output, &[]),
            Stream::Gzip(encoder) => encoder.finish().expect(IN_MEMORY),
            Stream::Zstd(encoder) => encoder.finish().expect(IN_MEMORY),
        }
    }
}

impl Stream {
    fn new(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::Plain(Vec::new()),
            Compression::Gzip => {
                Self::Gzip(Box::new(GzEncoder::new(Vec::new(), Default::default())))
            }
            Compression::Snappy => Self::Snappy(snappy::begin()),
            Compression::Lz4 => Self::Lz4(lz4::begin()),
            Compression::Zstd => {
                Self::Zstd(zstd::Encoder::new(Vec::new(), zstandard::LEVEL).expect(IN_MEMORY))
            }
        }
    }

    fn write(&mut self, block: &[u8]) {
        match self {
            Self::Plain(output) => output.extend_from_slice(block),
            Self::Gzip(encoder) => encoder.write_all(block).expect(IN_MEMORY),
            Self::Snappy(output) => snappy::add_blocks(output, block),
            Self::Lz4(output) => lz4::add_blocks(output, block),
            Self::Zstd(encoder) => encoder.write_all(block).expect(IN_MEMORY),
        }
    }
}
