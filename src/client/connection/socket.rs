//! The task behind a connection: it writes frames in order and hands each reply to the oldest
//! request that waits. It reads while it writes, so a full socket cannot block both ends.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Mutex;
use std::time::Instant;

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::client::lock;
use crate::protocol::Frame;

/// Above the largest fetch that a consumer can ask for, plus one batch of the largest size.
const MAX_REPLY_BYTES: usize = 256 << 20;
/// What is set aside for a reply on the strength of its length alone, unless more was asked for.
const TRUSTED_REPLY_BYTES: usize = 64 << 10;
const MAX_SLICES_PER_WRITE: usize = 1024;

pub struct Reply {
    pub frame: Bytes,
    pub received_at: Instant,
}

pub struct Outgoing {
    pub frame: Frame,
    /// `None` if the broker sends no reply. Then `reply` gets an empty one once it is written.
    pub reply_bytes: Option<usize>,
    pub reply: oneshot::Sender<Reply>,
}

struct Waiting {
    reply_bytes: usize,
    reply: oneshot::Sender<Reply>,
}

/// Outlives [`run`], so that the cause of a failure can be published before the waiting
/// requests learn of it by being dropped.
#[derive(Default)]
pub struct Exchanges {
    awaiting_reply: Mutex<VecDeque<Waiting>>,
}

pub async fn run(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    requests: &mut mpsc::UnboundedReceiver<Outgoing>,
    exchanges: &Exchanges,
) -> io::Result<()> {
    tokio::select! {
        biased;
        result = read_replies(reader, exchanges) => result,
        result = write_requests(writer, requests, exchanges) => result,
    }
}

async fn write_requests(
    mut writer: impl AsyncWrite + Unpin,
    requests: &mut mpsc::UnboundedReceiver<Outgoing>,
    exchanges: &Exchanges,
) -> io::Result<()> {
    let mut taken = Vec::new();
    let mut chunks = VecDeque::new();
    let mut unanswered = Vec::new();
    while requests.recv_many(&mut taken, 64).await > 0 {
        for request in taken.drain(..) {
            chunks.extend(request.frame.into_chunks());
            match request.reply_bytes {
                Some(reply_bytes) => lock(&exchanges.awaiting_reply).push_back(Waiting {
                    reply_bytes,
                    reply: request.reply,
                }),
                None => unanswered.push(request.reply),
            }
        }
        write_chunks(&mut writer, &mut chunks).await?;
        for reply in unanswered.drain(..) {
            let _ = reply.send(Reply {
                frame: Bytes::new(),
                received_at: Instant::now(),
            });
        }
    }
    Ok(())
}

async fn write_chunks(
    writer: &mut (impl AsyncWrite + Unpin),
    chunks: &mut VecDeque<Bytes>,
) -> io::Result<()> {
    chunks.retain(|chunk| !chunk.is_empty());
    while !chunks.is_empty() {
        let slices = chunks.iter().take(MAX_SLICES_PER_WRITE);
        let slices: Vec<_> = slices.map(|chunk| IoSlice::new(chunk)).collect();
        let mut written = writer.write_vectored(&slices).await?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= written) {
            written -= chunk.len();
        }
        if let Some(chunk) = chunks.front_mut() {
            chunk.advance(written);
        }
    }
    writer.flush().await
}

async fn read_replies(reader: impl AsyncRead + Unpin, exchanges: &Exchanges) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    loop {
        let length = reader.read_u32().await? as usize;
        if length > MAX_REPLY_BYTES {
            return Err(not_kafka("its reply claims an impossible length"));
        }
        let asked_bytes = lock(&exchanges.awaiting_reply)
            .front()
            .map(|waiting| waiting.reply_bytes)
            .ok_or_else(|| not_kafka("it sent a reply to nothing"))?;
        let frame = read_frame(&mut reader, length, asked_bytes + TRUSTED_REPLY_BYTES).await?;
        if let Some(waiting) = lock(&exchanges.awaiting_reply).pop_front() {
            let received_at = Instant::now();
            let _ = waiting.reply.send(Reply { frame, received_at });
        }
    }
}

/// Past `trusted_bytes`, memory is taken only in step with what has really arrived.
async fn read_frame(
    reader: &mut (impl AsyncRead + Unpin),
    length: usize,
    trusted_bytes: usize,
) -> io::Result<Bytes> {
    let mut frame = Vec::with_capacity(length.min(trusted_bytes));
    while frame.len() < length {
        let missing = length - frame.len();
        if frame.len() == frame.capacity() {
            frame.reserve_exact(missing.min(frame.len()));
        }
        if reader.read_buf(&mut (&mut frame).limit(missing)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(frame.into())
}

fn not_kafka(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
