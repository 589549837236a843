//! A connection whose handshake is done, carrying frames both ways.
//!
//! Sending copies nothing. Receiving reads ahead into a small buffer, so that one system call
//! brings many small frames; what remains of a large one goes straight into its own buffer.

use std::cell::Cell;
use std::fmt;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::error::PeerError;
use super::frame::{HEADER_BYTES, Header, InFrame, OutFrame};
use super::handshake::{Agreement, Purpose};
use crate::protocol::NodeId;
use crate::runtime::memory::BufferPool;
use crate::runtime::net::{Accepted, Stream};

/// Copying this much costs less than the system call it saves.
const READ_AHEAD_BYTES: usize = 16 << 10;

/// One task may send while another receives. A transfer that fails or is cancelled may have
/// stopped in mid-frame, so every later one in that direction fails.
pub struct Link {
    stream: Stream,
    agreement: Agreement,
    last_heard: Cell<Instant>,
    /// Empty during a `receive`, and after one that did not finish.
    read_ahead: Cell<Option<ReadAhead>>,
    is_sending: Cell<bool>,
}

/// A link on its way to another shard.
pub struct DetachedLink {
    connection: Accepted,
    agreement: Agreement,
    last_heard: Instant,
    read_ahead: Option<ReadAhead>,
    is_sending: bool,
}

struct ReadAhead {
    buffer: Box<[u8]>,
    unread: Range<usize>,
}

impl ReadAhead {
    /// Moves as much as fits into `target`, and returns how much that was.
    fn drain_into(&mut self, target: &mut [u8]) -> usize {
        let length = self.unread.len().min(target.len());
        target[..length].copy_from_slice(&self.buffer[self.unread.start..][..length]);
        self.unread.start += length;
        length
    }
}

impl Link {
    pub(super) fn new(stream: Stream, agreement: Agreement) -> Self {
        Self {
            stream,
            agreement,
            last_heard: Cell::new(Instant::now()),
            read_ahead: Cell::new(Some(ReadAhead {
                buffer: vec![0; READ_AHEAD_BYTES].into(),
                unread: 0..0,
            })),
            is_sending: Cell::new(false),
        }
    }

    pub fn peer(&self) -> NodeId {
        self.agreement.peer
    }

    /// As the dialler gave it, at both ends.
    pub fn purpose(&self) -> Purpose {
        self.agreement.purpose
    }

    /// When `receive` last read a byte, even one of a frame that is not yet whole.
    pub fn last_heard(&self) -> Instant {
        self.last_heard.get()
    }

    /// Ends both directions, which wakes the tasks that wait on them.
    pub fn shutdown(&self) {
        self.stream.shutdown();
    }

    pub fn detach(self) -> DetachedLink {
        DetachedLink {
            connection: self.stream.detach(),
            agreement: self.agreement,
            last_heard: self.last_heard.get(),
            read_ahead: self.read_ahead.take(),
            is_sending: self.is_sending.get(),
        }
    }

    /// Ends the framing. The other end must be waiting for this one, or bytes may have been read
    /// ahead, which is an error.
    pub(super) fn into_stream(self) -> Result<Stream, PeerError> {
        let ahead = self.read_ahead.take();
        let is_at_rest = ahead.is_some_and(|it| it.unread.is_empty()) && !self.is_sending.get();
        is_at_rest
            .then_some(self.stream)
            .ok_or(PeerError::Unfinished)
    }

    /// Hands all of `frames` to the kernel, in as few calls as it allows. Not cancel-safe.
    pub async fn send(&self, frames: Vec<OutFrame>) -> Result<(), PeerError> {
        if self.is_sending.replace(true) {
            return Err(PeerError::Unfinished);
        }
        let mut slices = Vec::with_capacity(2 * frames.len());
        for frame in &frames {
            slices.extend(frame.slices()?);
        }
        write_all(&self.stream, &mut slices).await?;
        self.is_sending.set(false);
        Ok(())
    }

    /// The next frame, in a buffer of its own, so that keeping it pins nothing else.
    /// Not cancel-safe.
    pub async fn receive(&self, pool: &Arc<BufferPool>) -> Result<InFrame, PeerError> {
        let mut ahead = self.read_ahead.take().ok_or(PeerError::Unfinished)?;
        let mut header = [0; HEADER_BYTES];
        self.fill(&mut header, &mut ahead).await?;
        let header = Header::parse(header)?;
        let payload = match header.payload_bytes() {
            0 => Bytes::new(),
            length => {
                let mut buffer = pool.take(length);
                self.fill(&mut buffer, &mut ahead).await?;
                buffer.freeze()
            }
        };
        let frame = header.complete(payload)?;
        self.read_ahead.set(Some(ahead));
        Ok(frame)
    }

    /// Fills `target`. Whatever else the last read brings stays in `ahead`.
    async fn fill(&self, target: &mut [u8], ahead: &mut ReadAhead) -> Result<(), PeerError> {
        let mut filled = ahead.drain_into(target);
        while filled < target.len() {
            let mut buffers = [&mut target[filled..], &mut ahead.buffer].map(IoSliceMut::new);
            match self.stream.read_vectored(&mut buffers).await? {
                0 => return Err(PeerError::Closed),
                length => filled += length,
            }
            self.last_heard.set(Instant::now());
            ahead.unread = 0..filled.saturating_sub(target.len());
        }
        Ok(())
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Link")
            .field(&self.agreement)
            .finish()
    }
}

impl DetachedLink {
    /// Gives the link to the current shard.
    pub fn attach(self) -> Link {
        Link {
            stream: self.connection.attach(),
            agreement: self.agreement,
            last_heard: Cell::new(self.last_heard),
            read_ahead: Cell::new(self.read_ahead),
            is_sending: Cell::new(self.is_sending),
        }
    }
}

pub(super) async fn write_all(stream: &Stream, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    // Drops empty slices from the front.
    IoSlice::advance_slices(&mut slices, 0);
    while !slices.is_empty() {
        let written = stream.write_vectored(slices).await?;
        IoSlice::advance_slices(&mut slices, written);
    }
    Ok(())
}
