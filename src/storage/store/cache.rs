//! Keeps the tails within their share of memory, dropping the oldest batches of the shard first.
//!
//! Its clock is the number of bytes leased so far. Batches that no segment holds yet cannot be
//! dropped: when they fill the cache, rounds wait for a checkpoint, and so producers slow down.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::Store;
use crate::runtime::memory::Budget;
use crate::storage::disk::Disk;
use crate::storage::log::{Lease, Log};

/// How long batches stay cached, and how long a log counts as followed after a read.
const KEPT_TICKS: usize = 30;

// How full the cache is, in sixteenths of its limit, when each remedy sets in.
/// Batches older than half the limit go.
const SWEEP_ABOVE: usize = 12;
/// What a sweep leaves past this only a checkpoint can free.
const CHECKPOINT_ABOVE: usize = 10;
const HURRY_ABOVE: usize = 13;
/// Batches go as soon as they are stored, even those that a reader is about to want.
const EVICT_ABOVE: usize = 14;
const HOLD_ROUNDS_ABOVE: usize = 16;

pub(super) struct Cache {
    pub budget: Rc<Budget>,
    /// The logs whose tails may hold something.
    logs: RefCell<Vec<Rc<Log>>>,
    leased_bytes: Cell<u64>,
    swept_at: Cell<u64>,
    /// The clock at each of the last ticks.
    recent_marks: RefCell<VecDeque<u64>>,
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Self {
            budget: Budget::new(limit),
            logs: RefCell::default(),
            leased_bytes: Cell::new(0),
            swept_at: Cell::new(0),
            recent_marks: RefCell::default(),
        }
    }

    pub fn list(&self, log: &Rc<Log>) {
        if !log.listed.cached.replace(true) {
            self.logs.borrow_mut().push(log.clone());
        }
    }

    /// Calls `want_checkpoint` if only that can make room.
    pub fn lease(&self, bytes: usize, want_checkpoint: impl FnOnce()) -> Lease {
        let now = self
            .leased_bytes
            .replace(self.leased_bytes.get() + bytes as u64);
        let lease = Lease::new(self.budget.charge(bytes), now);
        let limit = self.budget.limit() as u64;
        if self.is_fuller_than(SWEEP_ABOVE) && now - self.swept_at.get() >= limit / 16 {
            self.swept_at.set(now);
            self.sweep(now.saturating_sub(limit / 2));
            if self.is_fuller_than(CHECKPOINT_ABOVE) {
                want_checkpoint();
            }
        }
        lease
    }

    pub fn age(&self) {
        let mut marks = self.recent_marks.borrow_mut();
        marks.push_back(self.leased_bytes.get());
        if marks.len() > KEPT_TICKS {
            self.sweep(marks.pop_front().expect("not empty"));
        }
    }

    pub fn sweep(&self, age_mark: u64) {
        self.logs.borrow_mut().retain(|log| {
            let mut state = log.state_mut();
            state.evict(age_mark);
            log.listed.cached.set(!state.tail.is_empty());
            log.listed.cached.get()
        });
    }

    pub fn is_filling_up(&self) -> bool {
        self.is_fuller_than(HURRY_ABOVE)
    }

    fn is_fuller_than(&self, sixteenths: usize) -> bool {
        self.budget.used() > self.budget.limit() / 16 * sixteenths
    }
}

impl<D: Disk> Store<D> {
    /// Pays for `bytes` of memory that batches about to be appended will keep alive.
    pub fn lease(&self, bytes: usize) -> Lease {
        self.cache.lease(bytes, || self.want_checkpoint())
    }

    /// The memory that the tails hold.
    pub fn cached_bytes(&self) -> usize {
        self.cache.budget.used()
    }

    /// What nobody is reading goes as soon as it is stored, which keeps the buffers in use few
    /// and warm.
    pub(super) fn evict_flushed(&self, log: &Log) {
        let mut state = log.state_mut();
        let is_followed = state
            .read_at
            .is_some_and(|tick| self.ticks.get() - tick <= KEPT_TICKS as u64);
        if self.cache.is_fuller_than(EVICT_ABOVE) {
            state.evict(u64::MAX);
        } else if !is_followed {
            state.evict_unwanted();
        }
    }

    /// Returns once the cache is within its limit, or a checkpoint has done what it can.
    pub(super) async fn relieve_cache(&self) {
        if !self.cache.is_fuller_than(HOLD_ROUNDS_ABOVE) {
            return;
        }
        self.cache.sweep(u64::MAX);
        let attempts = self.maintenance.attempts();
        let is_relieved = || {
            !self.cache.is_fuller_than(HOLD_ROUNDS_ABOVE) || self.maintenance.attempts() != attempts
        };
        if !is_relieved() {
            self.want_checkpoint();
            self.work.wait_until(is_relieved).await;
        }
    }
}
