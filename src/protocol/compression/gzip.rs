//! gzip (RFC 1952). Reads any number of members end to end, as Java does, and writes one.

use std::cell::Cell;
use std::io::{Cursor, Read, Write};

use bytes::{Buf, Bytes};
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

use super::{CHUNK_BYTES, DecompressError, NextChunk, room};

type Member = GzDecoder<Cursor<Bytes>>;

thread_local! {
    static SPARE: Cell<Option<Box<Member>>> = const { Cell::new(None) };
}

pub fn compress(plain: &[u8], level: Option<i32>) -> Vec<u8> {
    let output = Vec::with_capacity(plain.len() / 2);
    let level = level.and_then(|level| level.try_into().ok());
    let level = level.map_or_else(Default::default, flate2::Compression::new);
    let mut encoder = GzEncoder::new(output, level);
    let written = encoder.write_all(plain).and_then(|()| encoder.finish());
    written.expect("writing to memory cannot fail")
}

pub struct Decoder {
    /// `None` once the last member has ended.
    member: Option<Box<Member>>,
}

impl Decoder {
    pub fn new(input: &Bytes) -> Self {
        let input = Cursor::new(input.clone());
        let member = match SPARE.take() {
            Some(mut member) => {
                member.reset(input);
                member
            }
            None => Box::new(GzDecoder::new(input)),
        };
        Self {
            member: Some(member),
        }
    }

    pub fn next_chunk(&mut self, buffer: &mut Vec<u8>) -> NextChunk {
        let Some(member) = &mut self.member else {
            return Ok(None);
        };
        let length = member
            .read(room(buffer, CHUNK_BYTES))
            .map_err(|_| DecompressError::Invalid("the gzip stream is damaged or cut short"))?;
        if length == 0 {
            // Taking the input also keeps a spare state from holding on to the frame.
            let rest = std::mem::take(member.get_mut());
            if rest.has_remaining() {
                member.reset(rest);
            } else {
                SPARE.set(self.member.take());
            }
        }
        Ok(Some(length))
    }
}
