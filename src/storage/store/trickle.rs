//! Empties the drive's cache a little at a time while nobody asks for a sync. A drive that is told
//! to store a whole second of writes at once holds up all other IO until it has.

use std::cell::Cell;

use super::{Job, Store};
use crate::storage::disk::Disk;

const MAX_UNSYNCED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Trickle {
    unsynced_bytes: Cell<usize>,
    is_syncing: Cell<bool>,
}

impl<D: Disk> Store<D> {
    pub(super) fn note_drive_write(&self, bytes: usize) {
        let trickle = &self.trickle;
        trickle.unsynced_bytes.update(|before| before + bytes);
        if trickle.unsynced_bytes.get() >= MAX_UNSYNCED_BYTES && !trickle.is_syncing.replace(true) {
            self.start(Job::Trickle);
        }
    }

    /// The sync of any file empties the whole cache.
    pub(super) fn note_drive_sync(&self) {
        self.trickle.unsynced_bytes.set(0);
    }

    pub(super) async fn trickle_job(&self) {
        // A failure has stopped the store.
        self.sync_journal().await.ok();
        self.trickle.is_syncing.set(false);
    }
}
