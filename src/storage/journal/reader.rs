//! Reads back the rounds that followed a checkpoint.

use std::path::Path;

use bytes::Bytes;

use super::{Entry, Mark, RoundHeader};
use crate::protocol::PartitionId;
use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

const READ_BYTES: usize = 2 << 20;

/// Hands `apply` every entry from `mark` up to the first round that is torn or was never written.
pub async fn read_entries<D: Disk>(
    disk: &D,
    path: &Path,
    generation: u64,
    capacity: u64,
    mark: Mark,
    mut apply: impl FnMut(PartitionId, Entry),
) -> Result<(), StorageError> {
    let file = disk
        .open(path, OpenMode::Existing)
        .await
        .map_err(StorageError::io("open", path))?;
    if disk
        .size(&file)
        .await
        .map_err(StorageError::io("measure", path))?
        < capacity
    {
        return Err(StorageError::corrupt(
            path,
            "it is shorter than its checkpoint says",
        ));
    }
    // A killed process may have left notes unsynced, and recovery removes files on their word.
    let synced = disk.sync(&file).await;
    synced.map_err(StorageError::io("sync", path))?;
    let mut journal = Reader {
        disk,
        file,
        path,
        generation,
        window: (0, Bytes::new()),
    };

    let (mut position, mut round) = (mark.distance % capacity, mark.round);
    'rounds: loop {
        for start in [position, 0] {
            let Some((header, mut entries)) = journal
                .round_at(start, |header| header.round() == round)
                .await?
            else {
                continue;
            };
            while !entries.is_empty() {
                let (id, entry) = Entry::split_from(&mut entries).ok_or_else(|| {
                    StorageError::corrupt(path, format!("round {round} has a malformed entry"))
                })?;
                apply(id, entry);
            }
            position = (start + header.length() as u64) % capacity;
            round += 1;
            continue 'rounds;
        }
        break;
    }

    // Power may fail in the middle of a round, but not in one that a later round saw synced.
    for start in (0..capacity).step_by(BLOCK_BYTES) {
        if journal
            .round_at(start, |header| header.synced_round() >= round)
            .await?
            .is_some()
        {
            let detail =
                format!("round {round}, near byte {position}, was synced and is now damaged");
            return Err(StorageError::corrupt(path, detail));
        }
    }
    Ok(())
}

struct Reader<'a, D: Disk> {
    disk: &'a D,
    file: D::File,
    path: &'a Path,
    generation: u64,
    /// The latest read and its position.
    window: (u64, Bytes),
}

impl<D: Disk> Reader<'_, D> {
    /// The round at `position` and its entries, if there is a whole one that is `wanted`.
    async fn round_at(
        &mut self,
        position: u64,
        wanted: impl Fn(&RoundHeader) -> bool,
    ) -> Result<Option<(RoundHeader, Bytes)>, StorageError> {
        let generation = self.generation;
        let block = self.bytes_at(position, BLOCK_BYTES).await?;
        let Some(header) = RoundHeader::find(block, generation).filter(wanted) else {
            return Ok(None);
        };
        // Copied, so that what recovery keeps does not pin the padding around it.
        let entries = header.entries(self.bytes_at(position, header.length()).await?);
        Ok(entries.map(|entries| (header, Bytes::copy_from_slice(entries))))
    }

    /// At least `length` bytes, unless the file ends sooner.
    async fn bytes_at(&mut self, position: u64, length: usize) -> Result<&[u8], StorageError> {
        let (start, bytes) = &self.window;
        if position < *start || position + length as u64 > start + bytes.len() as u64 {
            let length = length.clamp(READ_BYTES, 2 * READ_BYTES);
            let read = self.disk.read(&self.file, position, length).await;
            self.window = (position, read.map_err(StorageError::io("read", self.path))?);
        }
        Ok(&self.window.1[(position - self.window.0) as usize..])
    }
}
