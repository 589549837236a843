//! Messages between shards, or between a shard and any other thread.
//!
//! Sending takes no lock, and only the first message after the receiver began to wait wakes it.
//! Mailboxes are unbounded: what they carry is bounded by the memory budget and by each
//! connection's limits. glommio's own channel spins when its receiver is gone, so it is not used.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use concurrent_queue::{ConcurrentQueue, PopError};
use futures_channel::oneshot;
use futures_util::task::AtomicWaker;

use super::task::yield_if_needed;

/// A queue from any number of senders to one receiver, which keeps each sender's order.
pub fn mailbox<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared {
        messages: ConcurrentQueue::unbounded(),
        receiver: AtomicWaker::new(),
        senders: AtomicUsize::new(1),
    });
    (Sender(Arc::clone(&shared)), Receiver(shared))
}

struct Shared<T> {
    messages: ConcurrentQueue<T>,
    receiver: AtomicWaker,
    senders: AtomicUsize,
}

pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Sender<T> {
    /// Never waits. Drops the message if the receiver is gone.
    pub fn send(&self, message: T) {
        if self.0.messages.push(message).is_ok() {
            self.0.receiver.wake();
        }
    }

    /// Whether the receiver is gone.
    pub fn is_closed(&self) -> bool {
        self.0.messages.is_closed()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.fetch_add(1, Ordering::Relaxed);
        Self(Arc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.messages.close();
            self.0.receiver.wake();
        }
    }
}

/// The receiving end, for one task at a time.
pub struct Receiver<T>(Arc<Shared<T>>);

impl<T> Receiver<T> {
    /// The next message, or `None` once there are no messages and no senders. Cancel-safe, and
    /// yields when the task has run for long.
    pub async fn recv(&self) -> Option<T> {
        yield_if_needed().await;
        poll_fn(|context| {
            if let Some(message) = self.try_recv() {
                return Poll::Ready(Some(message));
            }
            self.0.receiver.register(context.waker());
            match self.0.messages.pop() {
                Ok(message) => Poll::Ready(Some(message)),
                Err(PopError::Closed) => Poll::Ready(None),
                Err(PopError::Empty) => Poll::Pending,
            }
        })
        .await
    }

    /// The next message, if one has arrived.
    pub fn try_recv(&self) -> Option<T> {
        self.0.messages.pop().ok()
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.messages.close();
        // Dropped now, so that nobody waits for a reply to a message that will never be read.
        self.0.messages.try_iter().for_each(drop);
    }
}

/// A way back for one answer.
pub fn reply<T>() -> (ReplySender<T>, ReplyReceiver<T>) {
    let (sender, receiver) = oneshot::channel();
    (ReplySender(sender), ReplyReceiver(receiver))
}

pub struct ReplySender<T>(oneshot::Sender<T>);

impl<T> ReplySender<T> {
    /// Drops the answer if nobody waits for it.
    pub fn send(self, answer: T) {
        drop(self.0.send(answer));
    }

    /// Whether the receiver is gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_canceled()
    }
}

/// Resolves to the answer, or to `None` if the sender was dropped without one.
pub struct ReplyReceiver<T>(oneshot::Receiver<T>);

impl<T> Future for ReplyReceiver<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        Pin::new(&mut self.0).poll(context).map(Result::ok)
    }
}
