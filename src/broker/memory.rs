//! How a shard divides its part of `--memory`.
//!
//! Each purpose has its own share, so that waiting for one never blocks what would free it: replies
//! drain without frames, and the store drains without either.

use std::rc::Rc;
use std::sync::Arc;

use async_lock::Mutex;

use crate::runtime::memory::{Budget, BufferPool};

const BYTES_PER_PRODUCER: usize = 512;

pub struct Memory {
    /// The shard's whole part.
    pub limit_bytes: usize,
    /// Requests, from their first byte until they are answered.
    pub requests: Rc<Budget>,
    /// Held by the one request that may exceed its budget, so that some request always finishes.
    pub overdraft: Arc<Mutex<()>>,
    /// Replies that have yet to be written.
    pub replies: Rc<Budget>,
    /// Fetch sessions. Nobody waits for this: a Fetch that finds no room goes without.
    pub sessions: Rc<Budget>,
    /// The part of `requests` and `replies` that may wait for quotas. Nobody waits for this either.
    pub throttled: Rc<Budget>,
    pub pool: Arc<BufferPool>,
    /// How many producers the partitions may remember before they forget silent ones early.
    pub max_producers: usize,
    /// Past this, the coordinators refuse new groups, members and offsets.
    pub max_coordinator_bytes: usize,
    /// How much a leader may send on one link, live and to catch up, ahead of our disk.
    pub replication_credit: [u32; 2],
}

impl Memory {
    pub fn new(shard_bytes: usize) -> Self {
        let sixteenth = shard_bytes / 16;
        Self {
            limit_bytes: shard_bytes,
            requests: Budget::new(3 * sixteenth),
            overdraft: Arc::default(),
            replies: Budget::new(5 * sixteenth / 2),
            sessions: Budget::new(sixteenth / 2),
            throttled: Budget::new(3 * sixteenth / 4),
            pool: BufferPool::new(sixteenth / 2),
            max_producers: sixteenth / 2 / BYTES_PER_PRODUCER,
            max_coordinator_bytes: sixteenth,
            replication_credit: [16 << 20, 4 << 20].map(|most| (sixteenth / 2).min(most) as u32),
        }
    }

    /// The store's share, which includes the cleaner's.
    pub fn store_bytes(shard_bytes: usize) -> usize {
        shard_bytes / 2
    }

    pub fn is_contended(&self) -> bool {
        self.requests.is_contended() || self.replies.is_contended()
    }
}
