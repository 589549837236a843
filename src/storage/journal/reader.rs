//! Reads back the rounds that followed a checkpoint.

use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;

use super::{Entry, Mark, RoundHeader};
use crate::protocol::PartitionId;
use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

const READ_BYTES: usize = 2 << 20;

/// Hands `apply` every entry from `mark` up to the first round that is torn or was never written.
///
/// Returns whether there are traces of a round that is not whole. Nothing here can tell whether a
/// crash tore it, or it was synced and damaged afterwards.
pub async fn read_entries<D: Disk>(
    disk: &D,
    path: &Path,
    generation: u64,
    capacity: u64,
    mark: Mark,
    mut apply: impl FnMut(PartitionId, Entry),
) -> Result<bool, StorageError> {
    let file = match disk.open(path, OpenMode::Existing).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(StorageError::corrupt(path, "it is missing"));
        }
        opened => opened.map_err(StorageError::io("open", path))?,
    };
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

    let mut is_torn = journal.is_overwritten(round).await?;
    for start in [position, 0] {
        is_torn |= journal.has_broken_round_at(start, round).await?;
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
        let block = journal.bytes_at(start, BLOCK_BYTES).await?;
        is_torn |= RoundHeader::find(block, generation).is_some_and(|it| it.round() >= round);
    }
    Ok(is_torn)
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
        let Some(entries) = header.entries(self.bytes_at(position, header.length()).await?) else {
            return Ok(None);
        };
        // Copied, so that what recovery keeps does not pin the padding around it.
        let entries = Bytes::copy_from_slice(entries);
        header.check_version(self.path)?;
        Ok(Some((header, entries)))
    }

    /// Whether the file begins with what no run would have left. `next` is the round after the last.
    async fn is_overwritten(&mut self, next: u64) -> Result<bool, StorageError> {
        let block = &self.bytes_at(0, BLOCK_BYTES).await?[..BLOCK_BYTES];
        let is_unused = next == 1 && block.iter().all(|&byte| byte == 0);
        Ok(!RoundHeader::has_magic(block) && !is_unused)
    }

    /// Whether what is at `position` looks like `round`, and is no whole round of an earlier lap or
    /// an earlier run.
    async fn has_broken_round_at(
        &mut self,
        position: u64,
        round: u64,
    ) -> Result<bool, StorageError> {
        let generation = self.generation;
        let block = self.bytes_at(position, BLOCK_BYTES).await?;
        let has_magic = RoundHeader::has_magic(block);
        let Some(header) = RoundHeader::resembling(block, generation, round) else {
            return Ok(false);
        };
        let bytes = self.bytes_at(position, header.length()).await?;
        Ok(!has_magic || header.entries(bytes).is_none())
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
