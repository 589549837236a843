//! The controller's directory: the Raft log, and some space held back for a full disk.
//!
//! The snapshot is the log's first record, so compaction is one atomic replacement and there are
//! no two files to keep in step. After a failed write nothing more is appended: the whole log is
//! written to a fresh file, from memory.

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use super::{Group, GroupError, LogRecord, Write};
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::{RecordFile, StorageError, archive};

const LOG_FILE: &str = "log";
const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: u64 = 1 << 20;
/// What a change takes beyond its records: framing, padding and its commit index.
const CHANGE_OVERHEAD_BYTES: u64 = 64 << 10;
/// The log is compacted when it has doubled, but never below this size.
const MIN_COMPACTION_BYTES: u64 = 4 << 20;
/// Replaying a node's start visits every partition, so a log is also compacted at a start that
/// found more records than this.
const MAX_REPLAYED_RECORDS: usize = 64;

/// Whether this data directory has been part of a cluster.
#[derive(Clone, Debug)]
pub enum History {
    /// It has, so its log must be there.
    Joined,
    /// It has not. If it has no log yet, it starts a group of these members.
    New { voters: Vec<u64> },
}

pub struct Store<D: Disk> {
    disk: D,
    directory: PathBuf,
    file: RecordFile<D>,
    compact_at_bytes: u64,
    has_reserve: bool,
    is_behind: bool,
}

impl<D: Disk> Store<D> {
    /// Opens `directory` and resumes `member` from it.
    pub async fn open(
        disk: D,
        directory: &Path,
        history: History,
        member: u64,
        seed: u64,
    ) -> Result<(Self, Group), StorageError> {
        let path = directory.join(LOG_FILE);
        let missing = || StorageError::corrupt(&path, "the controller's log is missing or empty");
        match history {
            History::New { .. } => create_directory(&disk, directory).await?,
            History::Joined => match disk.open(&path, OpenMode::Existing).await {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(missing()),
                Err(error) => return Err(StorageError::io("open", &path)(error)),
            },
        }
        let (mut file, stored) = RecordFile::open(&disk, &path).await?;
        let decoded = stored.iter().map(|bytes| archive::decode(bytes));
        let mut records: Vec<LogRecord> = decoded.collect::<Result<_, _>>().map_err(|_| {
            StorageError::corrupt(&path, "a record is in a format this release does not know")
        })?;
        if records.is_empty() {
            let History::New { voters } = history else {
                return Err(missing());
            };
            records = Group::founding_records(voters);
            file.replace(&encode(&records)).await?;
        }

        let snapshot_bytes = stored.first().map_or(0, |first| first.len() as u64);
        let mut store = Self {
            disk,
            directory: directory.to_owned(),
            file,
            compact_at_bytes: match records.len() > MAX_REPLAYED_RECORDS {
                true => 0,
                false => compaction_size(snapshot_bytes),
            },
            has_reserve: false,
            is_behind: false,
        };
        let group = Group::new(member, records, seed).map_err(|error| store.corrupt(error))?;
        // The reserve makes way for this start's election, if it has to.
        store.room_bytes(true).await?;
        Ok((store, group))
    }

    /// Whether a write has failed, and none has made up for it since.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// How large a change's records may be. An essential one may have the reserve.
    pub async fn room_bytes(&mut self, is_essential: bool) -> Result<u64, StorageError> {
        let mut free = self.free_bytes().await?;
        if is_essential && free < RESERVE_BYTES {
            self.release_reserve().await?;
            free = self.free_bytes().await?;
        }
        let kept = match is_essential {
            true => CHANGE_OVERHEAD_BYTES,
            false => CHANGE_OVERHEAD_BYTES + RESERVE_BYTES,
        };
        Ok(free.saturating_sub(kept))
    }

    /// Stores all that `group` has to store. After a full disk it may be called again; any other
    /// error is final.
    pub async fn persist(&mut self, group: &mut Group) -> Result<(), StorageError> {
        if self.is_behind {
            self.release_reserve().await?;
            // A handle that has seen a write fail refuses all else. What the file holds is moot.
            (self.file, _) = RecordFile::open(&self.disk, &self.directory.join(LOG_FILE)).await?;
            self.compact(group).await?;
        }
        while let Some(write) = group.poll_write().map_err(|error| self.corrupt(error))? {
            self.write(write, group).await?;
        }
        let size = self.file.size_bytes();
        if size >= self.compact_at_bytes && self.room_bytes(false).await? > size {
            self.compact(group).await?;
        }
        if !self.has_reserve && self.room_bytes(false).await? > RESERVE_BYTES {
            self.take_reserve().await?;
        }
        Ok(())
    }

    async fn compact(&mut self, group: &mut Group) -> Result<(), StorageError> {
        self.write(Write::Replace(group.compact()), group).await
    }

    async fn write(&mut self, write: Write, group: &mut Group) -> Result<(), StorageError> {
        self.is_behind = true;
        match write {
            Write::Append(records) => self.file.append(&encode(&records)).await?,
            Write::Replace(records) => {
                self.file.replace(&encode(&records)).await?;
                self.compact_at_bytes = compaction_size(self.file.size_bytes());
            }
        }
        self.is_behind = false;
        group.handle_written().map_err(|error| self.corrupt(error))
    }

    /// Not synced: if the reserve is lost, the next start makes it again.
    async fn take_reserve(&mut self) -> Result<(), StorageError> {
        let path = self.directory.join(RESERVE_FILE);
        self.has_reserve = true;
        let opened = self.disk.open(&path, OpenMode::Create).await;
        let file = opened.map_err(StorageError::io("create", &path))?;
        match self.disk.allocate(&file, 0, RESERVE_BYTES).await {
            // A file system that cannot preallocate goes without.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(()),
            allocated => allocated.map_err(StorageError::io("allocate", &path)),
        }
    }

    async fn release_reserve(&mut self) -> Result<(), StorageError> {
        let path = self.directory.join(RESERVE_FILE);
        self.has_reserve = false;
        match self.disk.remove_file(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(StorageError::io("remove", &path)(error)),
            // A journalling file system frees the blocks only once the removal is committed.
            Ok(()) => sync_directory(&self.disk, &self.directory).await,
        }
    }

    async fn free_bytes(&self) -> Result<u64, StorageError> {
        let free = self.disk.free_bytes(&self.directory).await;
        free.map_err(StorageError::io("measure", &self.directory))
    }

    fn corrupt(&self, error: GroupError) -> StorageError {
        StorageError::corrupt(self.directory.join(LOG_FILE), error.to_string())
    }
}

fn compaction_size(compacted_bytes: u64) -> u64 {
    MIN_COMPACTION_BYTES.max(2 * compacted_bytes)
}

fn encode(records: &[LogRecord]) -> Vec<Vec<u8>> {
    records.iter().map(archive::encode).collect()
}

async fn create_directory(disk: &impl Disk, path: &Path) -> Result<(), StorageError> {
    let created = disk.create_directory(path).await;
    created.map_err(StorageError::io("create", path))?;
    sync_directory(disk, path.parent().unwrap_or(path)).await
}

async fn sync_directory(disk: &impl Disk, path: &Path) -> Result<(), StorageError> {
    let synced = disk.sync_directory(path).await;
    synced.map_err(StorageError::io("sync", path))
}
