//! Moves indexes between memory and their files. Only those of growing segments, and of the few
//! that were read last, stay in memory.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};

use bytes::Bytes;

use super::Store;
use crate::protocol::Offset;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::log::{INTERVAL_BYTES, Index, Log, Segment};
use crate::storage::{Printable, StorageError, layout};

const MAX_LOADED: usize = 64;

/// The indexes that were read from files, oldest first.
#[derive(Default)]
pub(super) struct LoadedIndexes(RefCell<VecDeque<(Weak<Log>, Offset)>>);

impl<D: Disk> Store<D> {
    /// Completes the index of the segment that holds `offset`. The caller shares `log.files`.
    pub(super) async fn load_index(&self, log: &Rc<Log>, offset: Offset) {
        let lacks_entries = |segment: &&Segment| {
            !segment.index.is_loaded() && segment.end().position >= INTERVAL_BYTES
        };
        let Some(base) = log
            .state()
            .segment(offset)
            .filter(lacks_entries)
            .map(Segment::base)
        else {
            return;
        };
        // Without its file an index is merely slower, and reading rebuilds it.
        let file = self.read_index(log, base).await.unwrap_or_default();
        {
            let mut state = log.state_mut();
            let segment = state.segment_mut(base).expect("files are shared");
            segment.index.load(&file);
            segment.index.confine(base, segment.extent.end);
        }

        let mut loaded = self.indexes.0.borrow_mut();
        loaded.push_back((Rc::downgrade(log), base));
        if loaded.len() > MAX_LOADED
            && let Some((oldest, base)) = loaded.pop_front()
            && let Some(oldest) = oldest.upgrade()
        {
            unload_if_sealed(&oldest, base);
        }
    }

    /// Has the index file of a segment that has just been read through written again, unless it is
    /// as it should be. The caller shares `log.files`.
    pub(super) async fn check_index(&self, log: &Log, offset: Offset) {
        let name = |it: &Segment| it.index.is_loaded().then(|| it.extent.name());
        let Some(name) = log.state().segment(offset).and_then(name) else {
            return;
        };
        let file = match self.read_index(log, name.base).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return,
            read => read.ok(),
        };
        let is_usable = {
            let mut state = log.state_mut();
            let index = &mut state.segment_mut(offset).expect("files are shared").index;
            !index.is_loaded() || index.compare(file.as_deref().unwrap_or_default())
        };
        if file.is_some() && !is_usable {
            let path = layout::index(&log.directory, name);
            tracing::warn!("{} is damaged, and is rebuilt", Printable(&path));
            self.remove_index(log, name).await.ok();
        }
    }

    async fn read_index(&self, log: &Log, base: Offset) -> io::Result<Bytes> {
        let path = layout::index(&log.directory, log.state().segment_name(base));
        let file = self.disk.open(&path, OpenMode::Existing).await?;
        let size = (self.disk.size(&file).await? as usize).min(Index::MAX_FILE_BYTES);
        self.disk
            .read(&file, 0, size.next_multiple_of(BLOCK_BYTES))
            .await
    }

    /// Saves the entries that the latest checkpoint has made durable.
    pub(super) async fn save_indexes(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        let due: Vec<_> = log.state().indexes_to_save().collect();
        for base in due {
            let _files = log.files.read().await;
            self.load_index(log, base).await;
            let durable_end = log.state().checkpointed;
            let Some(contents) = log
                .state_mut()
                .segment_mut(base)
                .map(|segment| segment.index.save(durable_end))
            else {
                break;
            };
            let path = layout::index(&log.directory, log.state().segment_name(base));
            let mut buffer = self
                .disk
                .buffer(contents.len().next_multiple_of(BLOCK_BYTES));
            let (used, padding) = buffer.as_mut().split_at_mut(contents.len());
            used.copy_from_slice(&contents);
            padding.fill(0);
            let file = match self.disk.open(&path, OpenMode::Create).await {
                // The directory is gone, which whoever needs the segment will find.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.map_err(StorageError::io("open", &path))?,
            };
            self.disk
                .write(&file, 0, buffer)
                .await
                .map_err(StorageError::io("write", &path))?;
            if log
                .state()
                .segment(base)
                .is_some_and(|segment| segment.index.unsaved() == 0)
            {
                unload_if_sealed(log, base);
            }
        }
        Ok(())
    }
}

fn unload_if_sealed(log: &Log, base: Offset) {
    let state = &mut *log.state_mut();
    let sealed_below = state.checkpointed.min(state.end + -1);
    if let Some(segment) = state
        .segment_mut(base)
        .filter(|segment| segment.end().offset <= sealed_below)
    {
        segment.index = Index::unloaded();
    }
}
