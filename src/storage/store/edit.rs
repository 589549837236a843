//! Moves a log's start, or cuts its end. Either is first a synced note in the journal, so that
//! recovery can finish what a crash interrupts.

use std::io::ErrorKind;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::join_all;

use super::Store;
use super::maintenance::{Done, for_each};
use crate::protocol::{Offset, PartitionId};
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::journal::Note;
use crate::storage::log::{Cut, Log, Segment};
use crate::storage::{StorageError, layout, trash};

/// Their notes, and the notes that their cuts are done, fit the room that the ring keeps.
const MAX_EDITS_AT_ONCE: usize = 512;

pub(super) struct Edit {
    log: Rc<Log>,
    change: Change,
    done: Done,
}

#[derive(Clone, Copy)]
enum Change {
    Trim(Offset),
    Truncate(Offset),
    Restart(Offset),
}

impl<D: Disk> Store<D> {
    /// Deletes the records below `start`, which may not lie past the high watermark.
    pub async fn trim(&self, log: &Rc<Log>, start: Offset) -> Result<(), StorageError> {
        self.edit(log, Change::Trim(start)).await
    }

    /// Removes the batch that holds `end` and all later ones. Nothing may be appended meanwhile.
    pub async fn truncate(&self, log: &Rc<Log>, end: Offset) -> Result<(), StorageError> {
        self.edit(log, Change::Truncate(end)).await
    }

    /// Empties the log and has it start at `offset`. Nothing may be appended meanwhile.
    pub async fn restart(&self, log: &Rc<Log>, offset: Offset) -> Result<(), StorageError> {
        self.edit(log, Change::Restart(offset)).await
    }

    async fn edit(&self, log: &Rc<Log>, change: Change) -> Result<(), StorageError> {
        let (done, outcome) = oneshot::channel();
        let log = log.clone();
        self.maintenance
            .edits
            .borrow_mut()
            .push_back(Edit { log, change, done });
        self.work.notify();
        self.outcome(outcome).await
    }

    pub(super) async fn apply_edits(&self) {
        let mut planned = Vec::new();
        let edits = self.take_edits();
        let plans = join_all(edits.iter().map(|edit| self.plan(&edit.log, edit.change))).await;
        for (edit, plan) in edits.into_iter().zip(plans) {
            match plan {
                Ok(Some(note)) => planned.push((edit, note)),
                other => drop(edit.done.send(other.map(drop))),
            }
        }
        let notes: Vec<_> = planned
            .iter()
            .map(|(edit, note)| (edit.log.id(), *note))
            .collect();
        let cuts = notes
            .iter()
            .filter(|(_, note)| matches!(note, Note::Cut(_)));
        let cuts_done: Vec<_> = cuts.map(|&(id, _)| (id, Note::CutDone)).collect();
        let applied = async {
            self.commit_notes(&notes).await?;
            for_each(&planned, |(edit, note)| self.apply(&edit.log, *note)).await?;
            self.commit_notes(&cuts_done).await
        };
        let result = applied.await.map_err(|error| self.fail(error));
        planned
            .into_iter()
            .for_each(|(edit, _)| drop(edit.done.send(result.clone())));
    }

    /// Edits of distinct logs, since each is planned before any is applied.
    fn take_edits(&self) -> Vec<Edit> {
        let mut queue = self.maintenance.edits.borrow_mut();
        let mut edits: Vec<Edit> = Vec::new();
        while edits.len() < MAX_EDITS_AT_ONCE
            && let Some(edit) =
                queue.pop_front_if(|next| edits.iter().all(|edit| edit.log.id() != next.log.id()))
        {
            edits.push(edit);
        }
        edits
    }

    /// The note that makes a change, or `None` if there is nothing to do.
    async fn plan(&self, log: &Rc<Log>, change: Change) -> Result<Option<Note>, StorageError> {
        if !log.state().is_sound() {
            return Ok(None);
        }
        let cut = match change {
            Change::Trim(start) => {
                let start = start.min(log.high_watermark());
                return Ok((start > log.start()).then_some(Note::Trim(start)));
            }
            Change::Truncate(end) if end >= log.end() => return Ok(None),
            Change::Truncate(end) if end > log.start() => {
                self.settle(log).await?;
                match self.boundary_before(log, end).await? {
                    Some(cursor) if cursor.offset > log.start() => Cut::At(cursor),
                    Some(cursor) => Cut::Restart(cursor.offset),
                    None => return Ok(None),
                }
            }
            Change::Truncate(offset) | Change::Restart(offset) => {
                self.settle(log).await?;
                Cut::Restart(offset)
            }
        };
        Ok(Some(Note::Cut(cut)))
    }

    /// Leaves the segments with all of the log, and no round with anything to add to it.
    async fn settle(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        log.state_mut().route_direct();
        self.flush(log)
            .await
            .inspect_err(|error| self.stall(log, error.clone()))?;
        self.sync_segments(log).await
    }

    async fn apply(&self, log: &Rc<Log>, note: Note) -> Result<(), StorageError> {
        match note {
            Note::Trim(start) => {
                log.state_mut().trim(start);
                self.remove_dead_segments(log).await?;
                if log
                    .state()
                    .segments
                    .first()
                    .is_some_and(|first| first.end().offset <= start)
                {
                    self.want_checkpoint();
                }
                Ok(())
            }
            Note::Cut(cut) => self.cut(log, cut).await,
            Note::CutDone => Ok(()),
        }
    }

    async fn cut(&self, log: &Log, cut: Cut) -> Result<(), StorageError> {
        let _files = log.files.write().await;
        if !log.state().is_sound() {
            return Ok(());
        }
        self.read_ahead.discard(log.id());
        let dropped = log.state_mut().cut(cut);
        let last = log
            .state()
            .segments
            .last()
            .map(|last| (last.base(), last.end().position));
        if dropped.is_empty() && last.is_none() {
            return Ok(());
        }
        for segment in &dropped {
            self.remove_segment(log, segment.base()).await?;
        }
        if let Some((base, size)) = last {
            self.remove_index(log, base).await?;
            let file = self
                .files
                .open(&self.disk, log, base, OpenMode::Existing)
                .await?;
            file.last_block.take();
            self.disk
                .truncate(&file.handle, size)
                .await
                .map_err(StorageError::io("truncate", &file.path))?;
            self.disk
                .sync(&file.handle)
                .await
                .map_err(StorageError::io("sync", &file.path))?;
        }
        self.sync_directory(&log.directory).await
    }

    pub(super) async fn remove_dead_segments(&self, log: &Log) -> Result<(), StorageError> {
        if log.state().dead_segments() == 0 {
            return Ok(());
        }
        let files = log.files.write().await;
        let count = log.state().dead_segments();
        let dead: Vec<Segment> = log.state_mut().segments.drain(..count).collect();
        // Nothing can reach them now, and removing a large file is slow.
        let _files = async_lock::RwLockWriteGuard::downgrade(files);
        for segment in &dead {
            // The trash takes its time, and needs a little space and a file handle.
            let is_thrown = segment.flushed_bytes > trash::STEP_BYTES
                && !self.is_full()
                && self.throw_segment(log, segment.base()).await.is_ok();
            if !is_thrown {
                self.remove_segment(log, segment.base()).await?;
            }
        }
        self.start_measuring();
        Ok(())
    }

    async fn throw_segment(&self, log: &Log, base: Offset) -> Result<(), StorageError> {
        self.files.close(log.id(), base);
        self.remove_index(log, base).await?;
        let PartitionId { topic, index } = log.id();
        let name = format!("{topic}.{index}.{base}");
        let path = layout::segment(&log.directory, base);
        self.options.trash.throw(&self.disk, &path, &name).await
    }

    pub(super) async fn remove_segment(&self, log: &Log, base: Offset) -> Result<(), StorageError> {
        self.files.close(log.id(), base);
        self.remove_index(log, base).await?;
        self.remove_file(&layout::segment(&log.directory, base))
            .await
    }

    pub(super) async fn remove_index(&self, log: &Log, base: Offset) -> Result<(), StorageError> {
        self.remove_file(&layout::index(&log.directory, base)).await
    }

    async fn remove_file(&self, path: &std::path::Path) -> Result<(), StorageError> {
        match self.disk.remove_file(path).await {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(StorageError::io("remove", path)(error))
            }
            _ => Ok(()),
        }
    }
}
