//! Turns producers away before the disk is full, and waits out a lack of space or file handles.
//!
//! The reserve is for what has been accepted already: flushes, checkpoints and the controller.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Job, Store};
use crate::storage::disk::Disk;
use crate::storage::log::Log;
use crate::storage::{Printable, StorageError};

const MAX_UNMEASURED_BYTES: u64 = 256 << 20;
/// A store that writes nothing measures this often, since others may fill its drive.
const IDLE_TICKS: u64 = 5;
/// A drive that was full counts as relieved once it has this much to spare, or has had some for so
/// long. Otherwise leadership would swing with every segment that is deleted.
const RELIEVING_BYTES: u64 = 64 << 20;
const RELIEVING_TICKS: u64 = 30;

#[derive(Default)]
pub(super) struct Space {
    /// This shard's part of the free space above the reserve, when last measured.
    spare_bytes: Cell<u64>,
    has_half_its_reserve: Cell<bool>,
    appended_bytes: Cell<u64>,
    is_measuring: Cell<bool>,
    /// Logs whose IO could not start, to be tried again at the next tick.
    stalled: RefCell<Vec<Rc<Log>>>,
    is_short: Cell<bool>,
    /// The last tick at which it was full, until it counts as relieved.
    full_at: Cell<Option<u64>>,
}

impl Space {
    pub fn spare_bytes(&self) -> u64 {
        self.spare_bytes.get()
    }
}

impl<D: Disk> Store<D> {
    /// Whether new batches should be refused. Reads and deletions go on.
    pub fn is_full(&self) -> bool {
        self.space.spare_bytes() == 0
    }

    /// Whether its replicas should leave leading to others: it is full or stuck, or was just now.
    /// This changes only at a tick.
    pub fn needs_relief(&self) -> bool {
        self.space.full_at.get().is_some() || self.watchdog.was_stuck_lately()
    }

    pub(super) fn review_fullness(&self) {
        let (space, now) = (&self.space, self.ticks.get());
        let is_recent = |tick: &u64| now - tick < RELIEVING_TICKS;
        let is_tight = space.spare_bytes() < RELIEVING_BYTES / u64::from(self.options.shards);
        space.full_at.update(|last| match self.is_full() {
            true => Some(now),
            false => last.filter(|tick| is_tight && is_recent(tick)),
        });
    }

    pub fn has_half_its_reserve(&self) -> bool {
        self.space.has_half_its_reserve.get()
    }

    pub(super) fn count_against_space(&self, bytes: usize) {
        let space = &self.space;
        space
            .appended_bytes
            .set(space.appended_bytes.get() + bytes as u64);
        if space.appended_bytes.get() >= (space.spare_bytes() / 2).min(MAX_UNMEASURED_BYTES) {
            self.start_measuring();
        }
    }

    pub(super) fn start_measuring(&self) {
        if !self.space.is_measuring.replace(true) {
            self.start(Job::MeasureSpace);
        }
    }

    pub(super) async fn measure_space(&self) {
        let space = &self.space;
        let root = self.options.layout.root();
        let was_full = self.is_full() && self.ticks.get() > 0;
        space.appended_bytes.set(0);
        match self.disk.free_bytes(root).await {
            Ok(free) => {
                let share = free.saturating_sub(self.options.reserve_bytes)
                    / u64::from(self.options.shards);
                let unflushed = || {
                    self.logs
                        .borrow()
                        .values()
                        .map(|log| log.state().unflushed_bytes as u64)
                        .sum()
                };
                // The cache holds all that is unflushed, so far from the reserve it will do.
                let cached = self.cached_bytes() as u64;
                let promised = if share > 2 * cached {
                    cached
                } else {
                    unflushed()
                };
                space.spare_bytes.set(share.saturating_sub(promised));
                let half = self.options.reserve_bytes / 2;
                space.has_half_its_reserve.set(free > half + promised);
            }
            Err(error) => {
                drop(self.fail(StorageError::io("measure the free space of", root)(error)))
            }
        }
        space.is_measuring.set(false);
        if self.is_full() && !was_full {
            tracing::warn!(
                "{} is full: refusing producers; delete topics or records, or free some space",
                Printable(root)
            );
        } else if was_full && !self.is_full() {
            tracing::info!("{} has room again", Printable(root));
        }
    }

    /// Sets a log aside after an error that may pass. Any other stops the store.
    pub(super) fn stall(&self, log: &Rc<Log>, error: StorageError) {
        if self.may_pass(error) && !log.listed.stalled.replace(true) {
            self.space.stalled.borrow_mut().push(log.clone());
        }
    }

    /// Whether to try again later what failed before it wrote anything. If not, stops the store.
    pub(super) fn may_pass(&self, error: StorageError) -> bool {
        if !error.is_disk_full() && !error.is_out_of_files() {
            self.fail(error);
            return false;
        }
        if error.is_disk_full() {
            self.space.spare_bytes.set(0);
            self.space.has_half_its_reserve.set(false);
        }
        if !self.space.is_short.replace(true) {
            tracing::warn!("{error}; trying again every second");
        }
        true
    }

    pub(super) fn retry_stalled(&self) {
        let stalled = self.space.stalled.take();
        let is_idle =
            !self.is_full() && !self.needs_relief() && self.space.appended_bytes.get() == 0;
        if !is_idle || self.ticks.get().is_multiple_of(IDLE_TICKS) {
            self.start_measuring();
        }
        if is_idle && stalled.is_empty() {
            self.space.is_short.set(false);
        }
        for log in stalled {
            log.listed.stalled.set(false);
            self.start_flush(&log);
            self.advance(&log);
        }
    }
}
