//! The LZ4 frame format as Kafka takes it: one frame of independent blocks. Java cannot read linked
//! blocks, so they are refused here rather than left to stop a consumer.
//!
//! The framing is ours because `lz4_flex`'s reader accepts a frame that is cut short, and allocates
//! its buffers anew for each one.

use std::hash::Hasher;

use twox_hash::XxHash32;

use super::DecompressError::{self, Invalid};
use super::{NextChunk, room};

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();

// The first byte of the frame descriptor.
const VERSION_1: u8 = 0b0100_0000;
const INDEPENDENT_BLOCKS: u8 = 0b0010_0000;
const BLOCK_CHECKSUMS: u8 = 0b0001_0000;
const CONTENT_SIZE: u8 = 0b0000_1000;
const CONTENT_CHECKSUM: u8 = 0b0000_0100;
const OPTIONS: u8 = INDEPENDENT_BLOCKS | BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;

/// In a block's length, marks one that is not compressed.
const STORED: u32 = 1 << 31;
const END_MARK: u32 = 0;
/// The block size we write, and the descriptor byte that says so.
const BLOCK_BYTES: usize = 64 << 10;
const BLOCKS_OF_64_KIB: u8 = 0x40;
/// A byte of input lengthens a match by at most this.
const MAX_EXPANSION: usize = 255;

const CUT_SHORT: DecompressError = Invalid("the lz4 frame is cut short");
const DAMAGED: DecompressError = Invalid("the lz4 frame is damaged");

pub fn compress(plain: &[u8]) -> Vec<u8> {
    end(begin(), plain)
}

pub fn begin() -> Vec<u8> {
    let descriptor = [VERSION_1 | INDEPENDENT_BLOCKS, BLOCKS_OF_64_KIB];
    [&MAGIC[..], &descriptor, &[descriptor_checksum(&descriptor)]].concat()
}

pub fn add_blocks(output: &mut Vec<u8>, plain: &[u8]) {
    for block in plain.chunks(BLOCK_BYTES) {
        let prefix = output.len();
        let start = prefix + size_of::<u32>();
        output.resize(
            start + lz4_flex::block::get_maximum_output_size(block.len()),
            0,
        );
        let mut length = lz4_flex::block::compress_into(block, &mut output[start..])
            .expect("there is room for the worst case");
        let mut flag = 0;
        if length >= block.len() {
            (length, flag) = (block.len(), STORED);
            output[start..start + length].copy_from_slice(block);
        }
        output[prefix..start].copy_from_slice(&(length as u32 | flag).to_le_bytes());
        output.truncate(start + length);
    }
}

pub fn end(mut output: Vec<u8>, last: &[u8]) -> Vec<u8> {
    add_blocks(&mut output, last);
    output.extend_from_slice(&END_MARK.to_le_bytes());
    output
}

fn descriptor_checksum(descriptor: &[u8]) -> u8 {
    (XxHash32::oneshot(0, descriptor) >> 8) as u8
}

pub struct Decoder<'a> {
    rest: &'a [u8],
    max_block_bytes: usize,
    has_block_checksums: bool,
    content_hasher: Option<XxHash32>,
    claimed_bytes: Option<u64>,
    content_bytes: u64,
    ended: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Result<Self, DecompressError> {
        let frame = input
            .strip_prefix(&MAGIC)
            .ok_or(Invalid("they are not an lz4 frame"))?;
        let mut rest = frame;
        let [flags, block_size] = take(&mut rest)?;
        if flags & !OPTIONS != VERSION_1 {
            return Err(Invalid(
                "the lz4 frame has an unknown version or needs a dictionary",
            ));
        }
        if flags & INDEPENDENT_BLOCKS == 0 {
            return Err(Invalid("lz4 blocks must be independent, not linked"));
        }
        let max_block_bytes = match block_size {
            BLOCKS_OF_64_KIB => BLOCK_BYTES,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(DAMAGED),
        };
        let claimed_bytes = match flags & CONTENT_SIZE {
            0 => None,
            _ => Some(u64::from_le_bytes(take(&mut rest)?)),
        };
        let descriptor = &frame[..frame.len() - rest.len()];
        if take(&mut rest)? != [descriptor_checksum(descriptor)] {
            return Err(DAMAGED);
        }
        Ok(Self {
            rest,
            max_block_bytes,
            has_block_checksums: flags & BLOCK_CHECKSUMS != 0,
            content_hasher: (flags & CONTENT_CHECKSUM != 0).then(|| XxHash32::with_seed(0)),
            claimed_bytes,
            content_bytes: 0,
            ended: false,
        })
    }

    pub fn next_chunk(&mut self, buffer: &mut Vec<u8>) -> NextChunk {
        if self.ended {
            return Ok(None);
        }
        let prefix = u32::from_le_bytes(take(&mut self.rest)?);
        if prefix == END_MARK {
            return self.end().map(|()| None);
        }
        let block = self
            .rest
            .split_off(..(prefix & !STORED) as usize)
            .ok_or(CUT_SHORT)?;
        // Java takes an empty stored block for the end mark.
        if block.is_empty() || block.len() > self.max_block_bytes {
            return Err(DAMAGED);
        }
        if self.has_block_checksums {
            self.expect_checksum(XxHash32::oneshot(0, block))?;
        }
        let length = if prefix & STORED == 0 {
            let output = room(
                buffer,
                self.max_block_bytes.min(block.len() * MAX_EXPANSION),
            );
            lz4_flex::block::decompress_into(block, output).map_err(|_| DAMAGED)?
        } else {
            room(buffer, block.len()).copy_from_slice(block);
            block.len()
        };
        if let Some(hasher) = &mut self.content_hasher {
            hasher.write(&buffer[..length]);
        }
        self.content_bytes += length as u64;
        Ok(Some(length))
    }

    fn end(&mut self) -> Result<(), DecompressError> {
        self.ended = true;
        if let Some(hasher) = &self.content_hasher {
            self.expect_checksum(hasher.finish_32())?;
        }
        if self
            .claimed_bytes
            .is_some_and(|claimed| claimed != self.content_bytes)
        {
            return Err(DAMAGED);
        }
        if !self.rest.is_empty() {
            return Err(Invalid("bytes follow the lz4 frame"));
        }
        Ok(())
    }

    fn expect_checksum(&mut self, computed: u32) -> Result<(), DecompressError> {
        if take(&mut self.rest)? == computed.to_le_bytes() {
            Ok(())
        } else {
            Err(DAMAGED)
        }
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecompressError> {
    let (bytes, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*bytes)
}
