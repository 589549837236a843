//! Writes tails to their segments, and syncs those.

use std::path::Path;
use std::rc::Rc;

use futures_util::future::join_all;

use super::activity::Operation;
use super::files::SegmentFile;
use super::{Job, Store, flush_bytes};
use crate::protocol::Offset;
use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::log::{DirectoryState, Log};

/// Only a single batch makes a larger write.
pub(super) const MAX_WRITE_BYTES: usize = 2 << 20;
/// A growing segment's file runs ahead of its data by half its size, up to this.
const MAX_PREALLOCATED_BYTES: u64 = 64 << 20;

/// The batches of one write.
struct Chunk {
    segment: Offset,
    position: u64,
    start: Offset,
    end: Offset,
    bytes: usize,
}

impl<D: Disk> Store<D> {
    pub(super) fn start_flush(&self, log: &Rc<Log>) {
        if !log.listed.stalled.get() && !log.listed.for_flush.replace(true) {
            self.start(Job::Flush(log.clone()));
        }
    }

    pub(super) async fn flush_job(&self, log: &Rc<Log>) {
        let is_due = || {
            let state = log.state();
            state.is_sound()
                && (state.durability.needs_segment_write()
                    || state.unflushed_bytes >= flush_bytes(log))
        };
        while is_due() {
            if let Err(error) = self.flush(log).await {
                self.stall(log, error);
                break;
            }
        }
        log.listed.for_flush.set(false);
    }

    pub(super) async fn sync_job(&self, log: &Rc<Log>) {
        while log.state().is_sound() && log.state().durability.needs_segment_sync() {
            if let Err(error) = self.sync_segments(log).await {
                self.stall(log, error);
                break;
            }
        }
        log.listed.for_sync.set(false);
    }

    /// Writes all that has been appended so far to the segments.
    pub(super) async fn flush(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        let goal = log.end();
        while log.state().is_sound() && log.state().durability.segments().written < goal {
            self.check_not_failed()?;
            let _files = log.files.read().await;
            let _writer = log.writer.lock().await;
            let _slot = self.write_slots.acquire().await;
            let Some(chunk) = next_chunk(log) else { break };
            self.write_chunk(log, &chunk).await?;

            let mut state = log.state_mut();
            state
                .segment_mut(chunk.start)
                .expect("files are shared")
                .flushed_bytes += chunk.bytes as u64;
            state.unflushed_bytes -= chunk.bytes;
            state.durability.segments_written(chunk.end);
            drop(state);
            self.evict_flushed(log);
            self.advance(log);
        }
        Ok(())
    }

    async fn write_chunk(&self, log: &Log, chunk: &Chunk) -> Result<(), StorageError> {
        let file = match chunk.position {
            0 => self.create_segment(log, chunk.segment).await?,
            _ => {
                self.open_to_write(log, chunk.segment, OpenMode::Existing)
                    .await?
            }
        };
        let mut last_block = self.last_block(log, &file, chunk).await?;
        let start = chunk.position - last_block.len() as u64;
        let filled = last_block.len() + chunk.bytes;
        let length = filled.next_multiple_of(BLOCK_BYTES);
        self.allocate(log, chunk, &file, start + length as u64)
            .await?;

        let mut buffer = self.disk.buffer(length);
        let bytes = buffer.as_mut();
        let mut at = last_block.len();
        bytes[..at].copy_from_slice(&last_block);
        for batch in log
            .state()
            .tail
            .from(chunk.start)
            .take_while(|batch| batch.header.base_offset() < chunk.end)
        {
            batch.copy_to(&mut bytes[at..at + batch.size()]);
            at += batch.size();
        }
        assert_eq!(at, filled);
        bytes[filled..].fill(0);
        last_block.clear();
        last_block.extend_from_slice(&bytes[filled - filled % BLOCK_BYTES..filled]);

        let write = self.disk.write(&file.handle, start, buffer);
        let written = self
            .watched(Operation::Write { bytes: length }, write)
            .await;
        written.map_err(|error| self.fail(StorageError::io("write", &file.path)(error)))?;
        self.note_drive_write(length);
        file.last_block.set((start + filled as u64, last_block));
        Ok(())
    }

    async fn create_segment(
        &self,
        log: &Log,
        base: Offset,
    ) -> Result<Rc<SegmentFile<D>>, StorageError> {
        if log.state().directory == DirectoryState::Missing {
            if self.disk.create_directory(&log.directory).await.is_err() {
                for directory in [parent(&log.directory), &log.directory] {
                    self.disk
                        .create_directory(directory)
                        .await
                        .map_err(StorageError::io("create", directory))?;
                }
            }
            log.state_mut().directory = DirectoryState::Created;
        }
        self.seal(log, base).await?;
        self.open_to_write(log, base, OpenMode::Create).await
    }

    /// Gives back the space that the segment ending at `end` had taken in advance.
    async fn seal(&self, log: &Log, end: Offset) -> Result<(), StorageError> {
        let last = end + -1;
        let sizes = log.state().segment(last).map(|segment| {
            (
                segment.base(),
                segment.flushed_bytes,
                segment.allocated_bytes,
            )
        });
        let Some((base, size, _)) = sizes.filter(|(_, size, allocated)| size < allocated) else {
            return Ok(());
        };
        let file = self.open_to_write(log, base, OpenMode::Existing).await?;
        self.disk
            .truncate(&file.handle, size)
            .await
            .map_err(StorageError::io("truncate", &file.path))?;
        log.state_mut()
            .segment_mut(last)
            .expect("files are shared")
            .allocated_bytes = size;
        self.files.close(log.id(), base);
        Ok(())
    }

    /// The bytes between the last block boundary and the chunk. Those that the file has lost are zeros.
    async fn last_block(
        &self,
        log: &Log,
        file: &SegmentFile<D>,
        chunk: &Chunk,
    ) -> Result<Vec<u8>, StorageError> {
        let end = chunk.position;
        let length = (end % BLOCK_BYTES as u64) as usize;
        match file.last_block.take() {
            (remembered_end, bytes) if remembered_end == end => Ok(bytes),
            _ if length == 0 => Ok(Vec::new()),
            _ => {
                let block = self
                    .disk
                    .read(&file.handle, end - length as u64, BLOCK_BYTES)
                    .await;
                let block = block.map_err(StorageError::io("read", &file.path))?;
                if block.len() < length {
                    self.suspect(log, chunk.start + -1).await?;
                }
                let mut bytes = block.to_vec();
                bytes.resize(length, 0);
                Ok(bytes)
            }
        }
    }

    /// Takes the space before writing to it. A full disk then fails this, which may be tried
    /// again, and not the write, which may not. It also lets io_uring write without a thread.
    async fn allocate(
        &self,
        log: &Log,
        chunk: &Chunk,
        file: &SegmentFile<D>,
        needed: u64,
    ) -> Result<(), StorageError> {
        let allocated = log
            .state()
            .segment(chunk.start)
            .expect("files are shared")
            .allocated_bytes;
        if needed <= allocated {
            return Ok(());
        }
        let ahead = (chunk.position / 2)
            .min(MAX_PREALLOCATED_BYTES)
            .min(self.space.spare_bytes() / 16);
        let size = needed + ahead - ahead % BLOCK_BYTES as u64;
        let start = allocated - allocated % BLOCK_BYTES as u64;
        self.disk
            .allocate(&file.handle, start, size - start)
            .await
            .map_err(StorageError::io("allocate", &file.path))?;
        log.state_mut()
            .segment_mut(chunk.start)
            .expect("files are shared")
            .allocated_bytes = size;
        Ok(())
    }

    /// Syncs all that has been written to the segments so far, and the names that lead to it.
    pub(super) async fn sync_segments(&self, log: &Rc<Log>) -> Result<(), StorageError> {
        let _files = log.files.read().await;
        let _slot = self.sync_slots.acquire().await;
        self.check_not_failed()?;
        let (progress, bases, mut directories) = {
            let state = log.state();
            let progress = state.durability.segments();
            if !state.is_sound() || progress.synced == progress.written {
                return Ok(());
            }
            let unsynced = state
                .segments
                .iter()
                .rev()
                .take_while(|segment| segment.end().offset > progress.synced);
            let bases: Vec<_> = unsynced
                .map(|segment| segment.base())
                .filter(|&base| base < progress.written)
                .collect();
            let directories = match state.directory {
                DirectoryState::Synced => {
                    usize::from(bases.iter().any(|&base| base >= progress.synced))
                }
                _ => 3,
            };
            (
                progress,
                bases,
                log.directory.ancestors().take(directories).peekable(),
            )
        };

        for base in bases {
            let file = self.open_to_write(log, base, OpenMode::Existing).await?;
            self.note_drive_sync();
            let sync = self.disk.sync(&file.handle);
            let synced = self.watched(Operation::Sync, sync).await;
            synced.map_err(|error| self.fail(StorageError::io("sync", &file.path)(error)))?;
        }
        if directories.peek().is_some() {
            let synced = join_all(directories.map(|path| self.sync_directory(path))).await;
            match synced.into_iter().collect::<Result<(), _>>() {
                Err(error) if error.is_not_found() => self.survive_deletion(log).await?,
                synced => synced?,
            }
        }
        self.record_synced(log, progress.written);
        Ok(())
    }

    /// Takes note that the segments, and their names, are synced up to `end`.
    pub(super) fn record_synced(&self, log: &Rc<Log>, end: Offset) {
        let mut state = log.state_mut();
        if state.is_sound() {
            state.directory = DirectoryState::Synced;
            state.durability.segments_synced(end);
            drop(state);
            self.advance(log);
        }
    }

    pub(super) async fn sync_directory(&self, path: &Path) -> Result<(), StorageError> {
        let synced = self
            .disk
            .sync_directory(path)
            .await
            .map_err(StorageError::io("sync", path));
        // Without a handle, the sync was never tried.
        synced.map_err(|error| {
            if error.is_out_of_files() || error.is_not_found() {
                error
            } else {
                self.fail(error)
            }
        })
    }
}

fn parent(directory: &Path) -> &Path {
    directory
        .parent()
        .expect("a partition's directory lies in its topic's")
}

fn next_chunk(log: &Log) -> Option<Chunk> {
    let state = log.state();
    let start = state.durability.segments().written;
    let segment = state.segment(start).filter(|_| state.is_sound())?;
    let mut chunk = Chunk {
        segment: segment.base(),
        position: segment.flushed_bytes,
        start,
        end: start,
        bytes: 0,
    };
    for batch in state.tail.from(start) {
        let is_full = chunk.bytes > 0 && chunk.bytes + batch.size() > MAX_WRITE_BYTES;
        if is_full || chunk.end == segment.end().offset {
            break;
        }
        chunk.end = batch.header.end_offset();
        chunk.bytes += batch.size();
    }
    Some(chunk)
}
