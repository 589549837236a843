//! The second half of recovery: finds each log's valid end past its snapshot, cuts off what is
//! torn, appends the journaled batches that continue it, and checkpoints the result.
//!
//! Nothing that the last generation needs is changed before the manifest names the new one, so a
//! crash in here only repeats the work.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::commit::Journal;
use super::files::SegmentFile;
use super::maintenance::for_each;
use super::{Store, StoreOptions};
use crate::partition::Progress;
use crate::protocol::{LeaderEpoch, Offset, PartitionId, TopicId};
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::layout::{INDEX_SUFFIX, SEGMENT_SUFFIX, SegmentName};
use crate::storage::log::{
    Condition, Cut, DirectoryState, Durability, Extent, Lease, Log, RollPolicy, Segment, Snapshot,
};
use crate::storage::scanner::Scanner;
use crate::storage::{Layout, Printable, Replay, StorageError, layout};

const MAX_READ_BYTES: usize = 2 << 20;

/// A partition that the shard is to hold.
pub struct Resident {
    pub id: PartitionId,
    pub topic_name: Arc<str>,
    pub roll: RollPolicy,
    /// The partition's current one. No CRC covers a batch's epoch, but none can be later than this.
    pub leader_epoch: LeaderEpoch,
    /// `None` if no checkpoint or journal mentions it. It may still have segments.
    pub replay: Option<Replay>,
}

/// What the batches that are found past a snapshot must lie within.
#[derive(Clone, Copy)]
struct Bounds {
    /// Where a cut that was interrupted ends the log.
    end: Option<Offset>,
    epoch: LeaderEpoch,
}

/// Removes the directory of every topic that no longer `exists`. No store may hold its logs.
pub async fn remove_deleted_topics(
    disk: &impl Disk,
    layout: &Layout,
    exists: impl Fn(TopicId) -> bool,
) -> Result<(), StorageError> {
    let topics = layout.topics();
    for name in disk
        .list(&topics)
        .await
        .map_err(StorageError::io("list", &topics))?
    {
        if layout::topic_of(&name).is_some_and(|id| !exists(id)) {
            let path = topics.join(name);
            disk.remove_directory(&path)
                .await
                .map_err(StorageError::io("remove", &path))?;
        }
    }
    Ok(())
}

impl<D: Disk> Store<D> {
    /// Opens a shard's store. It may [`run`](Self::run) once the manifest names its generation.
    pub async fn recover(
        disk: D,
        options: StoreOptions,
        residents: Vec<Resident>,
        now_ms: i64,
    ) -> Result<Self, StorageError> {
        let journal = Journal::open(&disk, &options).await?;
        let store = Self::new(disk, options, journal);

        let mut directories: BTreeMap<TopicId, BTreeSet<String>> = BTreeMap::new();
        for resident in &residents {
            if let Entry::Vacant(topic) = directories.entry(resident.id.topic) {
                let path = store
                    .options
                    .layout
                    .topic(&resident.topic_name, resident.id.topic);
                topic.insert(store.list(&path).await?.into_iter().collect());
            }
        }
        let has_directory =
            |id: PartitionId| directories[&id.topic].contains(&id.index.to_string());
        let residents = residents
            .into_iter()
            .filter(|resident| resident.replay.is_some() || has_directory(resident.id));
        for_each(residents, |resident| {
            store.recover_log(has_directory(resident.id), resident, now_ms)
        })
        .await?;

        store.take_checkpoint(true).await?;
        store.measure_space().await;
        store.check_not_failed()?;
        Ok(store)
    }

    pub(super) async fn list(&self, directory: &Path) -> Result<Vec<String>, StorageError> {
        match self.disk.list(directory).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.map_err(StorageError::io("list", directory)),
        }
    }

    async fn recover_log(
        &self,
        has_directory: bool,
        resident: Resident,
        now_ms: i64,
    ) -> Result<(), StorageError> {
        let Resident {
            id,
            topic_name,
            roll,
            leader_epoch,
            replay,
        } = resident;
        let mut replay = replay.unwrap_or_else(|| Replay::empty(id));
        let directory = self.options.layout.partition(&topic_name, id);
        let names = if has_directory {
            self.list(&directory).await?
        } else {
            Vec::new()
        };
        let files = SegmentName::among(&names, SEGMENT_SUFFIX);

        let snapshot = &mut replay.snapshot;
        let start = snapshot.start;
        snapshot.segments.drain(..snapshot.removed_segments(&files));
        let log = Rc::new(Log::new(self.options.drive, directory, snapshot));
        self.logs.borrow_mut().insert(id, log.clone());
        let dropped_from = names.iter().find_map(|name| layout::dropped_from(name));
        log.state_mut().dropped_from = dropped_from;
        if let Some(offset) = dropped_from {
            tracing::warn!(
                "a repair has dropped records of {} from offset {offset}; if the partition has \
                 other replicas, this one waits to fetch them again from a healthy leader",
                Printable(&log.directory)
            );
        }
        if !self.check_files(&log, snapshot, &files).await? {
            tracing::error!(
                "{} has lost its end, and takes no writes until another replica leads it; with \
                 none, restore the file or run `ringwake log repair`",
                Printable(&log.directory)
            );
            let state = &mut *log.state_mut();
            state.start = start.min(state.end);
            state.trim(state.start);
            state.condition = Condition::EndLost(Box::new(replay.into_stranded()));
            return Ok(());
        }

        let checkpointed = log.end();
        let bounds = Bounds {
            end: replay.unfinished_cut,
            epoch: leader_epoch,
        };
        self.find_end(&log, &files, bounds, now_ms).await?;
        {
            let mut state = log.state_mut();
            if state.end > checkpointed {
                // The names were not necessarily synced before the crash.
                state.directory = DirectoryState::Created;
            }
            state.durability = Durability::new(Progress {
                written: state.end,
                synced: checkpointed,
            });
            for batch in replay.batches {
                if batch.header.base_offset() == state.end {
                    let lease = self.lease(batch.size() + Lease::BYTES_PER_BATCH);
                    state.append(batch, lease, roll, now_ms);
                }
            }
            state.route_direct();
            if start > state.end {
                // The records that were deleted last had only been written, and are lost anyway.
                state.cut(Cut::Restart(start));
            }
            state.trim(start);
        }

        self.remove_strays(&log, &names).await?;
        self.flush(&log).await
    }

    /// Removes the segments and indexes among `names` that are no part of the log, such as
    /// rewritten ones that were never swapped in, and those that others replaced.
    pub(super) async fn remove_strays(
        &self,
        log: &Log,
        names: &[String],
    ) -> Result<(), StorageError> {
        let [files, indexes] =
            [SEGMENT_SUFFIX, INDEX_SUFFIX].map(|it| SegmentName::among(names, it));
        for &name in files.union(&indexes) {
            let holder = log.state().segment(name.base).map(|it| it.extent.name());
            if holder != Some(name) {
                self.remove_segment(log, name).await?;
            }
        }
        Ok(())
    }

    async fn open_measured(
        &self,
        log: &Log,
        base: Offset,
    ) -> Result<(Rc<SegmentFile<D>>, u64), StorageError> {
        let file = self
            .files
            .open(&self.disk, log, base, OpenMode::Existing)
            .await?;
        let size = self
            .disk
            .size(&file.handle)
            .await
            .map_err(StorageError::io("measure", &file.path))?;
        Ok((file, size))
    }

    /// Records the damage that shows without reading. Returns false if the log's end is unknown.
    async fn check_files(
        &self,
        log: &Rc<Log>,
        snapshot: &Snapshot,
        files: &BTreeSet<SegmentName>,
    ) -> Result<bool, StorageError> {
        let is_missing = |segment: &&Extent| !files.contains(&segment.name());
        for segment in snapshot.segments.iter().filter(is_missing) {
            self.assess(log, segment.base).await?;
        }
        let Some(last) = snapshot.segments.last() else {
            return Ok(true);
        };
        if is_missing(&last) {
            return Ok(false);
        }
        let (_, size) = self.open_measured(log, last.base).await?;
        let is_short = size < last.end.position;
        if is_short {
            self.assess(log, last.end.offset + -1).await?;
        }
        Ok(!is_short)
    }

    /// Takes into the log every batch in the files that continues it. The files that
    /// do not continue it are removed.
    async fn find_end(
        &self,
        log: &Log,
        files: &BTreeSet<SegmentName>,
        bounds: Bounds,
        now_ms: i64,
    ) -> Result<(), StorageError> {
        let checkpointed = log.end();
        if !log.state().segments.is_empty() {
            self.scan_last_segment(log, bounds, now_ms).await?;
        }
        for &name in files.range(SegmentName::appended(checkpointed)..) {
            let base = name.base;
            if name == SegmentName::appended(log.end()) {
                log.state_mut().segments.push(Segment::empty(base, now_ms));
                self.scan_last_segment(log, bounds, now_ms).await?;
                if log.end() > base {
                    continue;
                }
                log.state_mut().segments.pop();
            } else if name == SegmentName::appended(base) && bounds.end.is_none() {
                note_broken_end(log, &layout::segment(&log.directory, name));
            }
            self.remove_segment(log, name).await?;
        }
        let last = log.state().segments.last().map(|last| last.extent.name());
        if let (Some(name), Some(_)) = (last, bounds.end) {
            self.remove_index(log, name).await?;
        }
        Ok(())
    }

    async fn scan_last_segment(
        &self,
        log: &Log,
        bounds: Bounds,
        now_ms: i64,
    ) -> Result<(), StorageError> {
        let extent = log
            .state()
            .segments
            .last()
            .expect("there is one to scan")
            .extent;
        let (file, size) = self.open_measured(log, extent.base).await?;
        let mut scanner = Scanner::new(&self.disk, &file.handle, &file.path, extent.end, size);
        let mut read_bytes = BLOCK_BYTES;
        while bounds.end.is_none_or(|end| log.end() < end) {
            let epochs = log.history().epochs.latest()..=bounds.epoch;
            let batch = match scanner.next(read_bytes).await {
                Ok(Some(batch)) if epochs.contains(&batch.header.leader_epoch()) => batch,
                Ok(None) => break,
                Err(StorageError::Corrupt { .. }) if scanner.is_at_unwritten().await? => break,
                Ok(Some(_)) | Err(StorageError::Corrupt { .. }) => {
                    note_broken_end(log, &file.path);
                    break;
                }
                Err(error) => return Err(error),
            };
            log.state_mut().adopt(&batch, now_ms);
            read_bytes = (2 * read_bytes).min(MAX_READ_BYTES);
        }

        // What lies beyond may hold whole batches, which must never come to follow new ones.
        let end = log
            .state()
            .segments
            .last()
            .expect("still there")
            .end()
            .position;
        if scanner.cursor().position > end || !scanner.only_padding_is_left() {
            self.disk
                .truncate(&file.handle, end)
                .await
                .map_err(StorageError::io("truncate", &file.path))?;
        }
        Ok(())
    }
}

fn note_broken_end(log: &Log, dropped: &Path) {
    log.state_mut().was_broken_off = true;
    tracing::warn!(
        "what {} holds from offset {} on is cut off, as it is damaged or torn by a power cut; \
         what the journal or a leader has of it is put back",
        Printable(dropped),
        log.end()
    );
}
