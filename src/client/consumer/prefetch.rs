//! Counts the bytes that have been fetched and not yet received.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

pub struct Prefetch {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    pub room_freed: Arc<Notify>,
}

/// Counts against the limit until it is dropped.
pub struct Charge {
    prefetch: Arc<Prefetch>,
    bytes: usize,
}

impl Prefetch {
    pub fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: AtomicUsize::new(0),
            room_freed: Arc::default(),
        }
    }

    /// Counts apart, and wakes the same fetcher.
    pub fn sibling(&self, limit_bytes: usize) -> Self {
        Self {
            room_freed: self.room_freed.clone(),
            ..Self::new(limit_bytes)
        }
    }

    pub fn has_room(&self) -> bool {
        self.used_bytes.load(Ordering::Acquire) < self.limit_bytes
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.used_bytes.fetch_add(bytes, Ordering::AcqRel);
        let prefetch = self.clone();
        Charge { prefetch, bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let before = self
            .prefetch
            .used_bytes
            .fetch_sub(self.bytes, Ordering::AcqRel);
        if (before - self.bytes..before).contains(&(self.prefetch.limit_bytes - 1)) {
            self.prefetch.room_freed.notify_one();
        }
    }
}
