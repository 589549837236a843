//! Moves a log's start, cuts its end, or swaps a cleaned segment in. Each is first a synced note in
//! the journal, so that recovery can finish what a crash interrupts.

use std::cell::Cell;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::join_all;

use super::Store;
use super::maintenance::{Done, for_each};
use crate::protocol::{Offset, PartitionId};
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::journal::Note;
use crate::storage::layout::SegmentName;
use crate::storage::log::{Condition, Cut, Extent, Index, Log, Segment, Swap};
use crate::storage::{StorageError, layout, trash};

/// Their notes, and the notes that their cuts are done, fit the room that the ring keeps.
const MAX_EDITS_AT_ONCE: usize = 512;

pub(super) struct Edit {
    log: Rc<Log>,
    change: Change,
    done: Done,
}

enum Change {
    Trim(Offset),
    Truncate(Offset),
    Restart(Offset),
    Reopen,
    Swap {
        swap: Swap,
        /// The log's count when the old segments were first read.
        cuts: u32,
        index: Cell<Option<Index>>,
    },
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

    /// Has a log that has lost its end take batches again, from where its checkpoint ends. What it
    /// held past that is given up, so this is only for a replica that is going to follow another.
    pub async fn reopen(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        self.edit(log, Change::Reopen).await
    }

    /// Returns false if the log has changed so that the new segment no longer fits.
    pub(super) async fn swap(
        &self,
        log: &Rc<Log>,
        swap: Swap,
        cuts: u32,
        index: Index,
    ) -> Result<bool, StorageError> {
        let index = Cell::new(Some(index));
        self.edit(log, Change::Swap { swap, cuts, index }).await?;
        Ok(log.state().segment_name(swap.extent.base) == swap.extent.name())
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
        let plans = join_all(edits.iter().map(|edit| self.plan(&edit.log, &edit.change))).await;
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
            for_each(&planned, |(edit, note)| self.apply(edit, *note)).await?;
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
    async fn plan(&self, log: &Rc<Log>, change: &Change) -> Result<Option<Note>, StorageError> {
        let cut = match *change {
            Change::Reopen if !log.has_lost_its_end() => return Ok(None),
            Change::Reopen => match log.state().live_segments().last() {
                Some(last) => Cut::At(last.end()),
                None => Cut::Restart(log.end()),
            },
            _ if !log.state().is_sound() => return Ok(None),
            Change::Swap { swap, cuts, .. } => {
                let state = log.state();
                let fits = state.cuts == cuts && state.segment(swap.extent.base).is_some();
                return Ok(fits.then_some(Note::Swap(swap)));
            }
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

    async fn apply(&self, edit: &Edit, note: Note) -> Result<(), StorageError> {
        let log = &edit.log;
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
            Note::Cut(cut) if matches!(edit.change, Change::Reopen) => {
                self.regain_end(log, cut).await
            }
            Note::Cut(cut) => self.cut(log, cut).await,
            Note::CutDone => Ok(()),
            Note::Swap(swap) => {
                let Change::Swap { index, .. } = &edit.change else {
                    unreachable!("only a swap is planned as one");
                };
                let index = index.take().expect("an edit is applied once");
                let swapped = self.swap_segments(log, swap, index).await;
                swapped.or_else(|error| self.may_pass(error.clone()).then_some(()).ok_or(error))
            }
        }
    }

    async fn swap_segments(
        &self,
        log: &Rc<Log>,
        swap: Swap,
        index: Index,
    ) -> Result<(), StorageError> {
        let files = log.files.write().await;
        if !log.state().is_sound() {
            return Ok(());
        }
        self.read_ahead.discard(log.id());
        let replaced = log.state_mut().swap(swap, index);
        self.files.close(log.id(), swap.extent.base);
        let files = async_lock::RwLockWriteGuard::downgrade(files);
        for segment in &replaced {
            self.discard_segment(log, segment.extent).await?;
        }
        // After a cut their names may be used again, and a crash must not put the old files there.
        self.sync_removals(log).await?;
        drop(files);
        self.start_measuring();
        self.save_indexes(log).await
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
            .map(|last| (last.extent.name(), last.end().position));
        if dropped.is_empty() && last.is_none() {
            return Ok(());
        }
        for segment in &dropped {
            self.remove_segment(log, segment.extent.name()).await?;
        }
        if let Some((name, size)) = last {
            self.remove_index(log, name).await?;
            let file = self
                .open_to_write(log, name.base, OpenMode::Existing)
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
        self.sync_removals(log).await
    }

    async fn regain_end(&self, log: &Log, cut: Cut) -> Result<(), StorageError> {
        let _files = log.files.write().await;
        if !log.has_lost_its_end() {
            return Ok(());
        }
        log.state_mut().cut(cut);
        let names = self.list(&log.directory).await?;
        self.remove_strays(log, &names).await?;
        // A topic that is deleted meanwhile waits for the lock before it removes anything.
        if log.has_lost_its_end() {
            log.state_mut().condition = Condition::Sound;
        }
        self.sync_removals(log).await
    }

    /// A directory that is gone has nothing to bring back.
    async fn sync_removals(&self, log: &Log) -> Result<(), StorageError> {
        match self.sync_directory(&log.directory).await {
            Err(error) if error.is_not_found() => Ok(()),
            synced => synced,
        }
    }

    /// Removes a rewritten segment that has not been swapped in.
    pub(super) async fn discard_staged(
        &self,
        log: &Log,
        extent: Extent,
    ) -> Result<(), StorageError> {
        let _files = log.files.read().await;
        if log.state().is_sound() {
            self.discard_segment(log, extent).await?;
            self.start_measuring();
        }
        Ok(())
    }

    pub(super) async fn remove_dead_segments(&self, log: &Log) -> Result<(), StorageError> {
        if log.state().dead_segments() == 0 {
            return Ok(());
        }
        let files = log.files.write().await;
        let count = log.state().dead_segments();
        let dead: Vec<Segment> = log.state_mut().segments.drain(..count).collect();
        let end = dead.last().map_or(Offset::ZERO, |last| last.end().offset);
        log.state_mut().forget_damage(Offset::ZERO..end);
        // Nothing can reach them now, and removing a large file is slow.
        let _files = async_lock::RwLockWriteGuard::downgrade(files);
        for segment in &dead {
            self.discard_segment(log, segment.extent).await?;
        }
        self.start_measuring();
        Ok(())
    }

    /// Removes a segment by way of the trash, unless it is small or its space is needed now.
    pub(super) async fn discard_segment(
        &self,
        log: &Log,
        extent: Extent,
    ) -> Result<(), StorageError> {
        let name = extent.name();
        if extent.end.position <= trash::STEP_BYTES || self.is_full() {
            return self.remove_segment(log, name).await;
        }
        self.files.close(log.id(), name.base);
        self.remove_index(log, name).await?;
        let PartitionId { topic, index } = log.id();
        let path = layout::segment(&log.directory, name);
        let name = format!("{topic}.{index}.{name}");
        self.options.trash.throw(&self.disk, &path, &name).await
    }

    pub(super) async fn remove_segment(
        &self,
        log: &Log,
        name: SegmentName,
    ) -> Result<(), StorageError> {
        self.files.close(log.id(), name.base);
        self.remove_index(log, name).await?;
        trash::remove_now(&self.disk, &layout::segment(&log.directory, name)).await
    }

    pub(super) async fn remove_index(
        &self,
        log: &Log,
        name: SegmentName,
    ) -> Result<(), StorageError> {
        trash::remove_now(&self.disk, &layout::index(&log.directory, name)).await
    }
}
