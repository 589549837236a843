//! Snappy. librdkafka sends one raw block. Java sends a header and then blocks, each behind its
//! big-endian length, which is not Snappy's own framing format. Reads both and writes Java's.

use std::cell::RefCell;

use super::{DecompressError, MAX_DECOMPRESSED_BYTES, NextChunk, room};

const MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The format's version and the oldest that can read it.
const VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
/// Snappy finds no matches across a longer stretch anyway.
const BLOCK_BYTES: usize = 64 << 10;
/// The densest instruction makes 64 bytes from 3.
const MAX_EXPANSION: usize = 22;

const CUT_SHORT: DecompressError = DecompressError::Invalid("the snappy stream is cut short");
const DAMAGED: DecompressError = DecompressError::Invalid("a snappy block is damaged");

thread_local! {
    static ENCODER: RefCell<snap::raw::Encoder> = RefCell::new(snap::raw::Encoder::new());
}

pub fn compress(plain: &[u8]) -> Vec<u8> {
    let mut output = begin();
    add_blocks(&mut output, plain);
    output
}

pub fn begin() -> Vec<u8> {
    [MAGIC, VERSIONS].concat()
}

pub fn add_blocks(output: &mut Vec<u8>, plain: &[u8]) {
    for block in plain.chunks(BLOCK_BYTES) {
        let start = output.len() + size_of::<u32>();
        output.resize(start + snap::raw::max_compress_len(block.len()), 0);
        let length = ENCODER
            .with_borrow_mut(|encoder| encoder.compress(block, &mut output[start..]))
            .expect("there is room for the worst case");
        output[start - size_of::<u32>()..start].copy_from_slice(&(length as u32).to_be_bytes());
        output.truncate(start + length);
    }
}

pub struct Decoder<'a> {
    rest: &'a [u8],
    framed: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Result<Self, DecompressError> {
        Ok(match input.strip_prefix(MAGIC) {
            Some(rest) => Self {
                rest: rest.get(VERSIONS.len()..).ok_or(CUT_SHORT)?,
                framed: true,
            },
            None => Self {
                rest: input,
                framed: false,
            },
        })
    }

    pub fn next_chunk(&mut self, buffer: &mut Vec<u8>) -> NextChunk {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let block = self.next_block().ok_or(CUT_SHORT)?;
        let claimed = snap::raw::decompress_len(block).map_err(|_| DAMAGED)?;
        if claimed > MAX_DECOMPRESSED_BYTES {
            return Err(DecompressError::TooLarge);
        }
        if claimed > block.len().saturating_mul(MAX_EXPANSION) {
            return Err(DAMAGED);
        }
        let length = snap::raw::Decoder::new().decompress(block, room(buffer, claimed));
        length.map(Some).map_err(|_| DAMAGED)
    }

    fn next_block(&mut self) -> Option<&'a [u8]> {
        if !self.framed {
            return Some(std::mem::take(&mut self.rest));
        }
        let (length, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        self.rest.split_off(..u32::from_be_bytes(*length) as usize)
    }
}
