//! The controller's directory: the Raft log, and some space held back for a full disk.
//!
//! The snapshot is the log's first record, so compaction is one atomic replacement and there are
//! no two files to keep in step. After a failed write nothing more is appended: the whole log is
//! written to a fresh file, from memory.
//!
//! A log that gives way to a rebuilt group's is kept as the *void log* until the node is active in
//! that group. Nothing else tells which replicas the node has dropped on the word of lost entries.

#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::group::committed_image;
use super::{LogRecord, Room, Write};
use crate::metadata::Image;
use crate::storage::disk::{Disk, OpenMode};
use crate::storage::{RecordFile, StorageError, archive};

pub const LOG_FILE: &str = "log";
const VOID_LOG_FILE: &str = "log.void";
const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: u64 = 1 << 20;
/// What a change takes beyond its records: framing, padding and its commit index.
const CHANGE_OVERHEAD_BYTES: u64 = 64 << 10;
/// The log is compacted when it has doubled, but never below this size.
const MIN_COMPACTION_BYTES: u64 = 4 << 20;
/// Replaying a node's start visits every partition, so a log is also compacted at a start that
/// found more records than this.
const MAX_REPLAYED_RECORDS: usize = 64;

pub struct Store<D: Disk> {
    disk: D,
    directory: PathBuf,
    file: RecordFile<D>,
    compact_at_bytes: u64,
    /// As last measured, less what has been written since.
    free_bytes: u64,
    has_reserve: bool,
    is_behind: bool,
    /// Of the group whose log is in the file, if any is.
    recoveries: Option<u32>,
    has_void_log: bool,
}

impl<D: Disk> Store<D> {
    /// Opens `directory` and reads its log, which must be there if the node `has_joined` a cluster.
    pub async fn open(
        disk: D,
        directory: &Path,
        has_joined: bool,
    ) -> Result<(Self, Vec<LogRecord>), StorageError> {
        let path = directory.join(LOG_FILE);
        let missing = || StorageError::corrupt(&path, "the controller's log is missing or empty");
        match has_joined {
            false => create_directory(&disk, directory).await?,
            true => match disk.open(&path, OpenMode::Existing).await {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(missing()),
                Err(error) => return Err(StorageError::io("open", &path)(error)),
            },
        }
        let (file, stored) = RecordFile::open(&disk, &path).await?;
        let records = decode(&path, &stored)?;
        if records.is_empty() && has_joined {
            return Err(missing());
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
            free_bytes: 0,
            has_reserve: false,
            is_behind: false,
            recoveries: records.first().and_then(LogRecord::recoveries),
            has_void_log: false,
        };
        store.measure().await?;
        // The reserve makes way for this start's election, if it has to.
        if store.free_bytes < RESERVE_BYTES {
            store.release_reserve().await?;
        }
        Ok((store, records))
    }

    /// The last image of the void log, if an earlier start has left one.
    pub async fn void_image(&mut self) -> Result<Option<Arc<Image>>, StorageError> {
        let path = self.directory.join(VOID_LOG_FILE);
        let stored = RecordFile::read(&self.disk, &path).await?;
        self.has_void_log = stored.is_some();
        // A crash while it was being made leaves it empty, and the log itself in place.
        let Some(stored) = stored.filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let image = committed_image(decode(&path, &stored)?);
        (image.map(Some)).map_err(|error| StorageError::corrupt(&path, error.to_string()))
    }

    /// For when the node is active. Synced, since a void log that came back would cast doubt on
    /// every replica that the node has been given since.
    pub async fn forget_void_log(&mut self) -> Result<(), StorageError> {
        if std::mem::take(&mut self.has_void_log) {
            self.remove(VOID_LOG_FILE).await?;
        }
        Ok(())
    }

    /// Whether a write has failed, and none has made up for it since.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Finds out how much of the disk is free, for [`room`](Self::room).
    pub async fn measure(&mut self) -> Result<(), StorageError> {
        let free = self.disk.free_bytes(&self.directory).await;
        self.free_bytes = free.map_err(StorageError::io("measure", &self.directory))?;
        Ok(())
    }

    /// An essential change may have the reserve.
    pub fn room(&self) -> Room {
        if self.is_behind {
            return Room::default();
        }
        let (free, reserve) = (self.free_bytes, u64::from(self.has_reserve) * RESERVE_BYTES);
        Room {
            ordinary_bytes: free.saturating_sub(CHANGE_OVERHEAD_BYTES + RESERVE_BYTES),
            essential_bytes: (free.saturating_add(reserve)).saturating_sub(CHANGE_OVERHEAD_BYTES),
        }
    }

    /// Whether the log has grown enough to be replaced by a snapshot, and there is room for that.
    pub fn wants_compaction(&self) -> bool {
        let size = self.file.size_bytes();
        size >= self.compact_at_bytes && self.room().ordinary_bytes > size
    }

    /// Makes `write` durable. After a full disk the next must be a replacement; any other error
    /// is final.
    pub async fn write(&mut self, write: &Write) -> Result<(), StorageError> {
        let (Write::Append(records) | Write::Replace(records)) = write;
        let recoveries = records.first().and_then(LogRecord::recoveries);
        let records = encode(records);
        let bytes: u64 = records.iter().map(|record| record.len() as u64).sum();
        if self.is_behind {
            assert!(
                matches!(write, Write::Replace(_)),
                "a failed append may be torn"
            );
            self.release_reserve().await?;
            // A handle that has seen a write fail refuses all else. What the file holds is moot.
            (self.file, _) = RecordFile::open(&self.disk, &self.directory.join(LOG_FILE)).await?;
        }
        self.is_behind = true;
        if self.has_reserve && self.free_bytes < RESERVE_BYTES + bytes {
            self.release_reserve().await?;
        }
        if matches!(write, Write::Append(_)) {
            self.file.append(&records).await?;
        } else {
            if self.recoveries.is_some() && self.recoveries < recoveries {
                self.keep_void_log().await?;
            }
            self.file.replace(&records).await?;
            self.recoveries = recoveries;
            self.compact_at_bytes = compaction_size(self.file.size_bytes());
        }
        self.is_behind = false;
        self.free_bytes = self.free_bytes.saturating_sub(bytes);
        Ok(())
    }

    /// Holds space back again, if it was given up and there is enough.
    pub async fn replenish(&mut self) -> Result<(), StorageError> {
        if !self.has_reserve && self.room().ordinary_bytes > RESERVE_BYTES {
            self.take_reserve().await?;
        }
        Ok(())
    }

    /// One that is there already stays: the node has not been active since.
    async fn keep_void_log(&mut self) -> Result<(), StorageError> {
        let [log, void] = [LOG_FILE, VOID_LOG_FILE].map(|name| self.directory.join(name));
        self.has_void_log = true;
        let (mut file, kept) = RecordFile::open(&self.disk, &void).await?;
        if kept.is_empty() {
            let stored = RecordFile::read(&self.disk, &log).await?;
            file.replace(&stored.unwrap_or_default()).await?;
        }
        Ok(())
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
        self.has_reserve = false;
        self.remove(RESERVE_FILE).await
    }

    async fn remove(&mut self, name: &str) -> Result<(), StorageError> {
        let path = self.directory.join(name);
        match self.disk.remove_file(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(StorageError::io("remove", &path)(error)),
            // A journalling file system frees the blocks only once the removal is committed.
            Ok(()) => {
                sync_directory(&self.disk, &self.directory).await?;
                self.measure().await
            }
        }
    }
}

fn compaction_size(compacted_bytes: u64) -> u64 {
    MIN_COMPACTION_BYTES.max(2 * compacted_bytes)
}

fn encode(records: &[LogRecord]) -> Vec<Vec<u8>> {
    records.iter().map(archive::encode).collect()
}

fn decode(path: &Path, stored: &[Bytes]) -> Result<Vec<LogRecord>, StorageError> {
    let decoded = stored.iter().map(|bytes| archive::decode(bytes));
    decoded.collect::<Result<_, _>>().map_err(|_| {
        StorageError::corrupt(path, "a record is in a format this release does not know")
    })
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
