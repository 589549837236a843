//! Notices a drive that neither finishes its writes nor fails them.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use super::Store;
use super::activity::{DiskActivity, Operation};
use crate::storage::Printable;
use crate::storage::disk::Disk;

/// A drive that takes this long is failing.
const STUCK_TICKS: u64 = 10;
/// It counts as stuck for this long afterwards, as it is likely to be again.
const DISTRUSTED_TICKS: u64 = 30;

#[derive(Default)]
pub(super) struct Watchdog {
    in_flight: Cell<usize>,
    /// The tick at which one last finished, or at which the drive stopped being idle.
    progressed_at: Cell<u64>,
    stuck_at: Cell<Option<u64>>,
    activity: RefCell<DiskActivity>,
}

impl Watchdog {
    pub fn was_stuck_lately(&self) -> bool {
        self.stuck_at.get().is_some()
    }
}

impl<D: Disk> Store<D> {
    /// For how many ticks writes or syncs have been waiting without any of them finishing.
    pub fn stuck_ticks(&self) -> u64 {
        match self.watchdog.in_flight.get() {
            0 => 0,
            _ => self.ticks.get() - self.watchdog.progressed_at.get(),
        }
    }

    /// Its writes and syncs so far.
    pub fn activity(&self) -> DiskActivity {
        self.watchdog.activity.borrow().clone()
    }

    /// Awaits a write or a sync.
    pub(super) async fn watched<T>(&self, operation: Operation, io: impl Future<Output = T>) -> T {
        let watchdog = &self.watchdog;
        if watchdog.in_flight.replace(watchdog.in_flight.get() + 1) == 0 {
            watchdog.progressed_at.set(self.ticks.get());
        }
        let since = Instant::now();
        let outcome = io.await;
        (watchdog.activity.borrow_mut()).record(operation, since.elapsed());
        watchdog.in_flight.update(|count| count - 1);
        watchdog.progressed_at.set(self.ticks.get());
        outcome
    }

    pub(super) fn review_progress(&self) {
        let (stuck_at, now) = (&self.watchdog.stuck_at, self.ticks.get());
        if self.stuck_ticks() < STUCK_TICKS {
            stuck_at.update(|last| last.filter(|tick| now - tick < DISTRUSTED_TICKS));
        } else if stuck_at.replace(Some(now)).is_none() {
            tracing::warn!(
                "{} has not finished a write in {STUCK_TICKS} s, and may be failing; its replicas \
                 hand over their leadership",
                Printable(self.options.layout.root())
            );
        }
    }
}
