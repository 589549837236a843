//! How a waiting Fetch hears from its partitions, on whichever shards they are.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::Poll;

use futures_util::task::AtomicWaker;

/// Counts the bytes committed since a Fetch last looked. Dropping it ends the subscriptions.
#[derive(Default)]
pub struct Watch {
    bytes: AtomicUsize,
    /// Until this many, nobody needs waking.
    wanted_bytes: AtomicUsize,
    waker: AtomicWaker,
}

impl Watch {
    pub async fn wait_for(&self, bytes: usize) {
        self.wanted_bytes.store(bytes, Ordering::SeqCst);
        poll_fn(|context| {
            self.waker.register(context.waker());
            match self.bytes.load(Ordering::SeqCst) >= bytes {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }

    fn add(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Ordering::SeqCst) + bytes
            >= self.wanted_bytes.load(Ordering::SeqCst)
        {
            self.waker.wake();
        }
    }
}

/// The watches on one partition.
#[derive(Default)]
pub struct Watchers(Vec<Weak<Watch>>);

impl Watchers {
    /// More than any Fetch can ask for.
    const ENOUGH_BYTES: usize = 1 << 31;

    pub fn subscribe(&mut self, watch: &Weak<Watch>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|watch| watch.strong_count() > 0);
        }
        self.0.push(watch.clone());
    }

    /// Reports newly committed bytes. If `count` cannot tell how many, every Fetch looks again.
    pub fn notify(&mut self, count: impl FnOnce() -> Option<usize>) {
        if self.0.is_empty() {
            return;
        }
        let bytes = count().unwrap_or(Self::ENOUGH_BYTES);
        self.0.retain(|watch| {
            watch
                .upgrade()
                .inspect(|watch: &Arc<Watch>| watch.add(bytes))
                .is_some()
        });
    }

    pub fn wake_all(&mut self) {
        self.notify(|| None);
    }
}
