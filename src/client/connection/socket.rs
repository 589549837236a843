//! Frames on a socket: requests are written in order, and each reply goes to the oldest request
//! that waits.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::oneshot;

use crate::client::{Error, lock};
use crate::protocol::Frame;

/// Above the largest fetch that a consumer can ask for, plus one batch of the largest size.
const MAX_REPLY_BYTES: usize = 256 << 20;
/// What is set aside for a reply on the strength of its length alone, unless more was asked for.
const TRUSTED_REPLY_BYTES: usize = 64 << 10;
const MAX_SLICES_PER_WRITE: usize = 1024;
/// How a TLS alert starts.
const TLS_ALERT: usize = 0x1503;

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

/// Why a connection ends.
pub enum Failure {
    Socket(io::Error),
    Refused(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Socket(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Outlives the socket, so that the cause of a failure can be published before the waiting
/// requests learn of it by being dropped.
#[derive(Default)]
pub struct Exchanges {
    awaiting_reply: Mutex<VecDeque<Waiting>>,
    reply_count: AtomicU64,
}

impl Exchanges {
    pub fn reply_count(&self) -> u64 {
        self.reply_count.load(Relaxed)
    }
}

/// The writing half of a socket.
pub struct Outlet<'a, W> {
    writer: W,
    exchanges: &'a Exchanges,
    chunks: VecDeque<Bytes>,
}

impl<'a, W: AsyncWrite + Unpin> Outlet<'a, W> {
    pub fn new(writer: W, exchanges: &'a Exchanges) -> Self {
        Self {
            writer,
            exchanges,
            chunks: VecDeque::new(),
        }
    }

    pub async fn write(&mut self, requests: impl IntoIterator<Item = Outgoing>) -> io::Result<()> {
        for request in requests {
            self.chunks.extend(request.frame.into_chunks());
            match request.reply_bytes {
                Some(reply_bytes) => lock(&self.exchanges.awaiting_reply).push_back(Waiting {
                    reply_bytes,
                    reply: request.reply,
                }),
                // Reported before the next is begun. Otherwise that one's failure would have this
                // one sent again, though the broker has all of it.
                None => {
                    write_chunks(&mut self.writer, &mut self.chunks).await?;
                    let _ = request.reply.send(Reply {
                        frame: Bytes::new(),
                        received_at: Instant::now(),
                    });
                }
            }
        }
        write_chunks(&mut self.writer, &mut self.chunks).await
    }

    /// Writes one request and waits for its reply, so nothing else is written in between.
    pub async fn exchange(&mut self, frame: Frame) -> io::Result<Reply> {
        let (reply, replied) = oneshot::channel();
        let request = Outgoing {
            frame,
            reply_bytes: Some(0),
            reply,
        };
        self.write([request]).await?;
        Ok(replied.await.expect("the exchanges outlive the outlet"))
    }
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

/// Fails with `Unsupported` if the broker answers in TLS, and `InvalidData` for other nonsense.
pub async fn read_replies(
    reader: impl AsyncRead + Unpin,
    exchanges: &Exchanges,
) -> io::Result<Infallible> {
    let mut reader = BufReader::new(reader);
    loop {
        let length = reader.read_u32().await? as usize;
        if length >> 16 == TLS_ALERT && exchanges.reply_count() == 0 {
            let cause = "that port requires TLS, and this client has it off";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        if length > MAX_REPLY_BYTES {
            return Err(not_kafka("its reply claims an impossible length"));
        }
        let asked_bytes = lock(&exchanges.awaiting_reply)
            .front()
            .map(|waiting| waiting.reply_bytes)
            .ok_or_else(|| not_kafka("it sent a reply to nothing"))?;
        let frame = read_frame(&mut reader, length, asked_bytes + TRUSTED_REPLY_BYTES).await?;
        exchanges.reply_count.fetch_add(1, Relaxed);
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::protocol::encode_request;
    use crate::protocol::messages::produce::ProduceRequest;

    #[test]
    fn an_unanswered_request_counts_as_written_even_if_the_next_never_is() {
        let frame = encode_request(1, 3, "me", &ProduceRequest::default());
        let (socket, _broker) = tokio::io::duplex(frame.len() * 3 / 2);
        let [(first, mut whole), (second, mut cut_short)] = [(); 2].map(|()| oneshot::channel());
        let requests = [first, second].map(|reply| Outgoing {
            frame: frame.clone(),
            reply_bytes: None,
            reply,
        });

        let exchanges = Exchanges::default();
        let mut outlet = Outlet::new(socket, &exchanges);
        assert!(outlet.write(requests).now_or_never().is_none());
        assert!(whole.try_recv().is_ok());
        assert!(cut_short.try_recv().is_err());
    }
}
