//! What becomes of a store whose drive has failed. It does no more IO, and its logs are offline:
//! they have no batches, and must not be taken for empty ones.

use super::commit::Journal;
use super::{Store, StoreOptions};
use crate::storage::StorageError;
use crate::storage::disk::Disk;

impl<D: Disk> Store<D> {
    /// Stands in for the store of a drive that is missing, or could not be recovered.
    pub fn failed(disk: D, options: StoreOptions, error: StorageError) -> Self {
        let journal = Journal::absent(&options);
        let store = Self::new(disk, options, journal);
        store.fail(error);
        store
    }

    /// Stops the store for good. Returns the error for the caller to pass on.
    pub fn fail(&self, error: StorageError) -> StorageError {
        self.failure
            .borrow_mut()
            .get_or_insert_with(|| error.clone());
        self.work.notify();
        error
    }

    pub fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    pub fn failure(&self) -> Option<StorageError> {
        self.failure.borrow().clone()
    }

    pub(super) fn check_not_failed(&self) -> Result<(), StorageError> {
        self.failure().map_or(Ok(()), Err)
    }

    /// For when [`run`](Self::run) has returned. Nothing may be appended to the logs from here on.
    pub fn take_offline(&self) {
        assert!(self.has_failed());
        self.jobs.take();
        self.maintenance.abandon();
        for log in self.logs() {
            log.take_offline();
            self.read_ahead.discard(log.id());
        }
    }

    /// Frees the memory and the files of the offline logs, as reads in progress end.
    pub async fn release(&self) {
        for log in self.logs() {
            self.forget(&log).await;
        }
        self.journal.close();
    }
}
