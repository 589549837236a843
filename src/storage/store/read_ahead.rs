//! While a reader of old batches handles one reply, reads what it will ask for next.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::read::{Loaded, Window};
use super::{Job, Store};
use crate::protocol::{Offset, PartitionId};
use crate::runtime::Signal;
use crate::runtime::memory::{Budget, Charge};
use crate::storage::disk::{BLOCK_BYTES, Disk};
use crate::storage::log::{Cursor, Log, ReadLimit};

/// How long a window waits for its reader.
const KEPT_TICKS: u64 = 2;

pub(super) struct ReadAhead {
    budget: Rc<Budget>,
    windows: RefCell<HashMap<(PartitionId, Offset), Slot>>,
    settled: Signal,
}

struct Slot {
    from: Cursor,
    /// `None` while it is being read.
    loaded: Option<Loaded>,
    charge: Charge,
    tick: u64,
}

impl ReadAhead {
    pub fn new(limit: usize) -> Self {
        Self {
            budget: Budget::new(limit),
            windows: RefCell::default(),
            settled: Signal::default(),
        }
    }

    /// The window that starts at `offset`, waiting for it if it is on its way.
    pub async fn take(&self, id: PartitionId, offset: Offset) -> Option<Loaded> {
        let key = (id, offset);
        let has_settled = || {
            self.windows
                .borrow()
                .get(&key)
                .is_none_or(|slot| slot.loaded.is_some())
        };
        self.settled.wait_until(has_settled).await;
        self.windows.borrow_mut().remove(&key)?.loaded
    }

    pub fn discard(&self, id: PartitionId) {
        self.windows.borrow_mut().retain(|key, _| key.0 != id);
        self.settled.notify();
    }

    pub fn age(&self, tick: u64) {
        self.windows
            .borrow_mut()
            .retain(|_, slot| slot.loaded.is_none() || tick - slot.tick <= KEPT_TICKS);
    }
}

impl<D: Disk> Store<D> {
    pub(super) fn start_read_ahead(&self, log: &Rc<Log>, next: Cursor, limit: ReadLimit) {
        let state = log.state();
        let is_cold = next.offset < state.tail.start().unwrap_or(state.end).min(limit.end);
        let bytes = limit.max_bytes + 2 * BLOCK_BYTES;
        let Some(segment) = state
            .segment(next.offset)
            .filter(|_| is_cold && bytes <= self.read_ahead.budget.available())
        else {
            return;
        };
        let from = if next.offset == segment.base() {
            Cursor::first(next.offset)
        } else {
            next
        };
        self.read_ahead
            .windows
            .borrow_mut()
            .entry((log.id(), from.offset))
            .or_insert_with(|| {
                let window = Window {
                    from,
                    offset: from.offset,
                    limit: ReadLimit {
                        at_least_one: false,
                        ..limit
                    },
                };
                self.start(Job::ReadAhead(log.clone(), window));
                Slot {
                    from,
                    loaded: None,
                    charge: self.read_ahead.budget.charge(bytes),
                    tick: self.ticks.get(),
                }
            });
    }

    pub(super) async fn read_ahead_job(&self, log: &Log, window: Window) {
        let key = (log.id(), window.offset);
        let windows = &self.read_ahead.windows;
        let _files = log.files.read().await;
        // A cut discards the slot, and may have put other batches where the cursor points.
        if windows
            .borrow()
            .get(&key)
            .is_none_or(|slot| slot.from != window.from)
        {
            return;
        }
        // An error is left for the reader to meet.
        let loaded = self
            .load(log, window)
            .await
            .ok()
            .flatten()
            .filter(|loaded| !loaded.batches.is_empty());
        let mut windows = windows.borrow_mut();
        match (loaded, windows.get_mut(&key)) {
            (Some(loaded), Some(slot)) => {
                slot.charge
                    .resize(slot.charge.bytes() + size_of_val(&loaded.batches[..]));
                slot.loaded = Some(loaded);
            }
            _ => drop(windows.remove(&key)),
        }
        self.read_ahead.settled.notify();
    }
}
