//! Turns an error on a segment into a damaged range of offsets, as narrow as the file allows, and
//! keeps a file that has been deleted or cut short from stopping the store.

use std::rc::Rc;

use super::Store;
use super::files::SegmentFile;
use super::inspection::{Fault, Inspection};
use crate::protocol::Offset;
use crate::storage::StorageError;
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::log::{Cursor, Damage, Log, Segment};

impl<D: Disk> Store<D> {
    /// Reads the batches that lead to `offset` again, and records the first damage among them.
    /// Returns whether there is any. The caller shares `log.files`.
    pub(super) async fn assess(&self, log: &Rc<Log>, offset: Offset) -> Result<bool, StorageError> {
        let _turn = log.assessor.lock().await;
        let (base, end) = {
            let state = log.state();
            if state.damage_at(offset).is_some() {
                return Ok(true);
            }
            match state.segment(offset) {
                Some(segment) if offset < state.stored_end(segment).offset => {
                    (segment.base(), state.stored_end(segment))
                }
                _ => return Ok(false),
            }
        };
        self.files.close(log.id(), base);
        self.load_index(log, offset).await;
        let (from, to, cause) = match Inspection::open(&self.disk, log, offset).await {
            Err(error) if error.is_out_of_files() => return Err(error),
            Err(error) => (Cursor::first(base), end, error),
            Ok(file) => {
                let from = file.foothold(offset).await;
                match file.check(from, |after| after.offset > offset).await {
                    Ok(_) => return Ok(false),
                    Err(Fault { at, cause }) => (at, file.end_of_damage(at).await, cause),
                }
            }
        };
        let (first, last) = (from.offset, to.offset + -1);
        tracing::error!("{cause}; offsets {first} to {last} cannot be read on this node");
        log.state_mut().note_damage(Damage {
            from,
            to,
            cause,
            blocks_cut: false,
        });
        self.scrubbing.handle_damage();
        self.report_progress(log);
        Ok(true)
    }

    /// Forgets the damage that is no longer there, as after a file has been restored.
    pub(super) async fn reassess(&self, log: &Log) {
        let _files = log.files.read().await;
        let known = log.state().damage.clone();
        for damage in known {
            let (first, end) = (damage.from.offset, damage.to.offset);
            if let Ok(file) = Inspection::open(&self.disk, log, first).await
                && (file.check(damage.from, |after| after.offset >= end).await).is_ok()
            {
                log.state_mut().forget_damage(first..end);
                let base = log.state().segment(first).expect("files are shared").base();
                self.files.close(log.id(), base);
            }
        }
    }

    /// Opens a segment that is to be written. One that has been deleted counts as damaged, and is
    /// made again with a hole for what it held, since the batches on their way have their places.
    /// The caller shares `log.files`.
    pub(super) async fn open_to_write(
        &self,
        log: &Log,
        base: Offset,
        mode: OpenMode,
    ) -> Result<Rc<SegmentFile<D>>, StorageError> {
        match self.files.open(&self.disk, log, base, mode).await {
            Err(error) if error.is_not_found() => {}
            opened => return opened,
        }
        self.survive_deletion(log).await?;
        let file = (self.files.open(&self.disk, log, base, OpenMode::Create)).await?;
        self.sync_directory(&log.directory).await?;
        Ok(file)
    }

    /// For a writer that misses a file or the directory: records every segment that is gone as
    /// damaged, and makes sure that new ones can be made. The caller shares `log.files`.
    pub(super) async fn survive_deletion(&self, log: &Log) -> Result<(), StorageError> {
        let bases: Vec<_> = log.state().segments.iter().map(Segment::base).collect();
        for base in bases {
            self.suspect(log, base).await?;
        }
        self.restore_directory(log).await
    }

    /// Like `assess`, for a writer that has found a file wanting.
    pub(super) async fn suspect(&self, log: &Log, offset: Offset) -> Result<(), StorageError> {
        let held = self.logs.borrow().get(&log.id()).cloned();
        if let Some(log) = held.filter(|held| std::ptr::eq(&**held, log)) {
            self.assess(&log, offset).await?;
        }
        Ok(())
    }

    /// Makes sure that the partition's directory, and its topic's, exist for good.
    pub(super) async fn restore_directory(&self, log: &Log) -> Result<(), StorageError> {
        let path: Vec<_> = log.directory.ancestors().take(3).collect();
        for (directory, parent) in [(path[1], path[2]), (path[0], path[1])] {
            let created = self.disk.create_directory(directory).await;
            created.map_err(StorageError::io("create", directory))?;
            self.sync_directory(parent).await?;
        }
        Ok(())
    }
}
