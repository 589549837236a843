//! Carries control messages both ways on a link, and gives the link up when it goes silent.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use futures_lite::future;

use super::{InFrame, Link, OutFrame, PeerError};
use crate::runtime::memory::BufferPool;
use crate::runtime::{self, Signal};
use crate::storage::ArchiveError;

/// A queue that holds this much takes no more.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A new connection recovers from a partition sooner than TCP's backoff would.
const MAX_SILENCE: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
enum LinkEnd {
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("it sent a control message that cannot be read: {0}")]
    Unreadable(#[from] ArchiveError),
    #[error("it sent record batches on a control link")]
    Batches,
}

#[derive(Default)]
pub struct Outbox {
    frames: RefCell<Vec<OutFrame>>,
    bytes: Cell<usize>,
    filled: Signal,
}

impl Outbox {
    /// Drops the message if the queue is full.
    pub fn send(&self, message: Vec<u8>) {
        if self.bytes.get() < MAX_QUEUED_BYTES {
            self.push(OutFrame::control(message.into()));
        }
    }

    fn push(&self, frame: OutFrame) {
        self.bytes.update(|bytes| bytes + frame.payload_bytes());
        self.frames.borrow_mut().push(frame);
        self.filled.notify();
    }

    fn take(&self) -> Option<Vec<OutFrame>> {
        self.bytes.set(0);
        Some(self.frames.take()).filter(|frames| !frames.is_empty())
    }
}

/// Sends what `outbox` gets and gives `hear` what arrives, until the link has ended.
pub async fn converse(
    link: &Link,
    outbox: &Outbox,
    hear: impl FnMut(&[u8]) -> Result<(), ArchiveError>,
) {
    let talk = future::or(read(link, hear), write(link, outbox));
    let Err(end) = future::or(talk, watch(link, outbox)).await;
    link.shutdown();
    let node = link.peer();
    match end {
        LinkEnd::Peer(PeerError::Closed | PeerError::Io(_) | PeerError::TimedOut) => {
            tracing::debug!("a control link with node {node} has ended: {end}");
        }
        _ => tracing::warn!("closed a control link with node {node}: {end}"),
    }
}

async fn read(
    link: &Link,
    mut hear: impl FnMut(&[u8]) -> Result<(), ArchiveError>,
) -> Result<Infallible, LinkEnd> {
    // Large messages are too rare to keep buffers for.
    let pool = BufferPool::new(0);
    loop {
        match link.receive(&pool).await? {
            InFrame::Control(payload) => hear(&payload)?,
            InFrame::Batches(_) => return Err(LinkEnd::Batches),
            InFrame::Ping => {}
        }
        runtime::yield_if_needed().await;
    }
}

async fn write(link: &Link, outbox: &Outbox) -> Result<Infallible, LinkEnd> {
    loop {
        link.send(outbox.filled.wait_for(|| outbox.take()).await)
            .await?;
    }
}

async fn watch(link: &Link, outbox: &Outbox) -> Result<Infallible, LinkEnd> {
    while link.last_heard().elapsed() < MAX_SILENCE {
        outbox.push(OutFrame::ping());
        runtime::sleep(PING_INTERVAL).await;
    }
    Err(PeerError::TimedOut.into())
}
