//! Logs from which an offline repair has dropped records. Their gaps look like the cleaner's, so
//! a marker file tells them apart until the gaps are filled again or accepted.

use std::rc::Rc;

use super::Store;
use crate::protocol::Offset;
use crate::storage::disk::Disk;
use crate::storage::log::Log;
use crate::storage::{StorageError, layout};

impl Log {
    /// From here on, other replicas may have records that this one lacks.
    pub fn dropped_from(&self) -> Option<Offset> {
        self.state().dropped_from
    }

    /// Has it count as whole. [`Store::remove_drop_markers`] makes that last.
    pub fn forget_dropped(&self) {
        self.state_mut().dropped_from = None;
    }
}

impl<D: Disk> Store<D> {
    /// Cuts the log before the first record that was dropped, for a leader to send the rest again.
    /// Nothing may be appended meanwhile.
    pub async fn cut_dropped(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        let Some(from) = log.dropped_from() else {
            return Ok(());
        };
        // A committed marker cannot be taken back, and damage can hide where to cut.
        let is_exact = from >= log.history().transactions.settled_end();
        if !is_exact || self.truncate(log, from).await.is_err() || log.end() > from {
            self.truncate(log, Offset::ZERO).await?;
        }
        self.remove_drop_markers(log).await?;
        log.forget_dropped();
        Ok(())
    }

    pub async fn remove_drop_markers(&self, log: &Log) -> Result<(), StorageError> {
        let _files = log.files.read().await;
        if log.is_forgotten() {
            return Ok(());
        }
        let names = self.list(&log.directory).await?;
        for offset in names.iter().filter_map(|name| layout::dropped_from(name)) {
            let path = layout::drop_marker(&log.directory, offset);
            let removed = self.disk.remove_file(&path).await;
            removed.map_err(StorageError::io("remove", &path))?;
            self.sync_directory(&log.directory).await?;
        }
        Ok(())
    }
}
