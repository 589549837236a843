//! Writes a cleaned or mended segment under a name of its own, which counts for nothing until it is
//! swapped in. So an error here costs only the work done, and does not stop the store.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;

use super::Store;
use crate::protocol::batch::{Batch, BatchHeader};
use crate::protocol::{LeaderEpoch, Offset};
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};
use crate::storage::log::{Extent, Log, Segment};
use crate::storage::{StorageError, layout};

/// Small enough not to keep the drive from a journal round.
const WRITE_BYTES: usize = 256 << 10;
const MAX_ALLOCATED_AHEAD_BYTES: u64 = 16 << 20;

pub(super) struct Staged<'a, D: Disk> {
    store: &'a Store<D>,
    file: D::File,
    path: PathBuf,
    pub segment: Segment,
    unwritten: Vec<u8>,
    /// The batches dropped since the last that was kept.
    gap: Option<(Range<Offset>, LeaderEpoch)>,
}

impl<'a, D: Disk> Staged<'a, D> {
    /// Begins the segment that is to replace `old`. The caller shares `log.files`.
    pub async fn create(
        store: &'a Store<D>,
        log: &Log,
        old: &[Extent],
    ) -> Result<Self, StorageError> {
        let mut segment = Segment::empty(old[0].base, old[0].created_at_ms);
        segment.extent.revision = old[0].revision.wrapping_add(1).max(1);
        segment.extent.appended_at_ms = old[old.len() - 1].appended_at_ms;
        let path = layout::segment(&log.directory, segment.extent.name());
        let file = store.disk.open(&path, OpenMode::Create).await;
        Ok(Self {
            store,
            file: file.map_err(StorageError::io("create", &path))?,
            path,
            segment,
            unwritten: Vec::new(),
            gap: None,
        })
    }

    pub async fn keep(&mut self, batch: &Batch) -> Result<(), StorageError> {
        self.close_gap();
        self.add(&batch.header);
        for piece in batch.body.chunks(WRITE_BYTES) {
            self.unwritten.extend_from_slice(piece);
            self.write_if_due().await?;
        }
        self.write_if_due().await
    }

    pub async fn keep_all(&mut self, batches: &[Batch]) -> Result<(), StorageError> {
        for batch in batches {
            self.keep(batch).await?;
        }
        Ok(())
    }

    /// Of the batches that it has been told to keep.
    pub fn end(&self) -> Offset {
        self.segment.end().offset
    }

    /// A gap lies in one leader epoch and ends where a batch did, so that any replica can continue
    /// any other.
    pub async fn leave_out(&mut self, header: &BatchHeader) -> Result<(), StorageError> {
        match &mut self.gap {
            Some((offsets, epoch))
                if *epoch == header.leader_epoch()
                    && header.end_offset() - offsets.start <= i32::MAX.into() =>
            {
                offsets.end = header.end_offset();
            }
            _ => {
                self.close_gap();
                let offsets = header.base_offset()..header.end_offset();
                self.gap = Some((offsets, header.leader_epoch()));
            }
        }
        self.write_if_due().await
    }

    /// Writes the rest, and syncs the file. Its name has yet to be.
    pub async fn finish(&mut self) -> Result<(), StorageError> {
        self.close_gap();
        let length = self.unwritten.len().next_multiple_of(BLOCK_BYTES);
        self.unwritten.resize(length, 0);
        self.write(length).await?;
        let disk = &self.store.disk;
        let cut = disk.truncate(&self.file, self.segment.end().position).await;
        cut.map_err(StorageError::io("truncate", &self.path))?;
        let synced = disk.sync(&self.file).await;
        synced.map_err(StorageError::io("sync", &self.path))
    }

    fn add(&mut self, header: &BatchHeader) {
        self.segment.extend(header);
        self.unwritten.extend_from_slice(header.as_bytes());
    }

    fn close_gap(&mut self) {
        if let Some((offsets, epoch)) = self.gap.take() {
            self.add(&Batch::gap(offsets, epoch).header);
        }
    }

    async fn write_if_due(&mut self) -> Result<(), StorageError> {
        match self.unwritten.len() >= WRITE_BYTES {
            true => self.write(WRITE_BYTES).await,
            false => Ok(()),
        }
    }

    async fn write(&mut self, length: usize) -> Result<(), StorageError> {
        if length == 0 {
            return Ok(());
        }
        let (store, segment) = (self.store, &mut self.segment);
        // The reserve is for batches that have been accepted.
        if store.is_full() {
            return Err(StorageError::io("write", &self.path)(
                ErrorKind::StorageFull.into(),
            ));
        }
        let position = segment.flushed_bytes;
        if position + length as u64 > segment.allocated_bytes {
            let ahead =
                (position.min(MAX_ALLOCATED_AHEAD_BYTES)).min(store.space.spare_bytes() / 16);
            let bytes = length as u64 + ahead - ahead % BLOCK_BYTES as u64;
            let allocated = store.disk.allocate(&self.file, position, bytes).await;
            allocated.map_err(StorageError::io("allocate", &self.path))?;
            segment.allocated_bytes = position + bytes;
        }
        let mut buffer = store.disk.buffer(length);
        buffer.as_mut().copy_from_slice(&self.unwritten[..length]);
        self.unwritten.drain(..length);
        let written = store.disk.write(&self.file, position, buffer).await;
        written.map_err(StorageError::io("write", &self.path))?;
        segment.flushed_bytes += length as u64;
        store.note_drive_write(length);
        store.count_against_space(length);
        Ok(())
    }
}
