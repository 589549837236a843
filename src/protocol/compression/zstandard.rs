//! Zstandard (RFC 8878). Reads any number of frames end to end and writes one.

use std::cell::{Cell, RefCell};

use zstd::zstd_safe::{self, CCtx, DCtx, DParameter, InBuffer, OutBuffer};

use super::{CHUNK_BYTES, DecompressError, MAX_REUSED_BYTES, NextChunk, room};

/// Kafka's default.
pub const LEVEL: i32 = 3;
/// 128 MiB, which a streaming producer asks for at the top level even for a small batch. Only as
/// much of the window is touched as the batch really holds.
const MAX_WINDOW_LOG: u32 = 27;

thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    /// Only a context that reached the end of a frame is kept, so it needs no reset.
    static SPARE: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub fn compress(plain: &[u8], level: Option<i32>) -> Vec<u8> {
    let mut output = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    ENCODER
        .with_borrow_mut(|context| context.compress(&mut output, plain, level.unwrap_or(LEVEL)))
        .expect("there is room for the worst case");
    output
}

pub struct Decoder<'a> {
    input: InBuffer<'a>,
    /// `None` once the last frame has ended.
    context: Option<DCtx<'static>>,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let context = SPARE.take().unwrap_or_else(|| {
            let mut context = DCtx::create();
            context
                .set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))
                .expect("the window limit is in zstd's range");
            context
        });
        Self {
            input: InBuffer::around(input),
            context: Some(context),
        }
    }

    pub fn next_chunk(&mut self, buffer: &mut Vec<u8>) -> NextChunk {
        let Some(context) = &mut self.context else {
            return Ok(None);
        };
        let mut output = OutBuffer::around(room(buffer, CHUNK_BYTES));
        let wanted_bytes = context
            .decompress_stream(&mut output, &mut self.input)
            .map_err(|code| DecompressError::Invalid(zstd_safe::get_error_name(code)))?;
        if self.input.pos() == self.input.src.len() {
            if wanted_bytes == 0 {
                SPARE.set(
                    self.context
                        .take()
                        .filter(|used| used.sizeof() <= MAX_REUSED_BYTES),
                );
            } else if output.pos() == 0 {
                return Err(DecompressError::Invalid("the zstd frame is cut short"));
            }
        }
        Ok(Some(output.pos()))
    }
}
