//! A durable, append-only file of opaque records.
//!
//! Each append is one envelope on fresh blocks, so it is whole or absent and cannot tear an
//! earlier one. It is synced before the next begins, so only the last can be torn: damage that an
//! intact append follows is corruption. The first envelope arrives by rename and is never torn.
//!
//! An envelope's payload is the file's random salt (u64), the envelope's position (u64), and each
//! record as a length (u32) and its bytes, all little-endian. The salt and the position keep a
//! record's contents, or a block of some other file, from passing for an append.
//!
//! A file that has been cut short would look like an earlier state of itself, so a [`Floor`] beside
//! it says how long it is at least.

mod floor;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut, Bytes};
use futures_lite::future::zip;

use self::floor::Floor;
use super::disk::{BLOCK_BYTES, Disk};
use super::{StorageError, document, envelope};

const KIND: [u8; 8] = *b"RWRECORD";

pub struct RecordFile<D: Disk> {
    disk: D,
    path: PathBuf,
    file: D::File,
    salt: u64,
    end: u64,
    /// Set once the file's state on disk is unknown. Only opening it again clears that.
    failure: Option<StorageError>,
}

impl<D: Disk> RecordFile<D> {
    /// Opens the file, or creates an empty one, and returns its records. They are all durable.
    pub async fn open(disk: &D, path: &Path) -> Result<(Self, Vec<Bytes>), StorageError> {
        let Some((file, contents)) = document::read_whole(disk, path).await? else {
            let created = Self::stage(disk, path, &[] as &[Bytes]).await?;
            document::publish(disk, path).await?;
            return Ok((created, Vec::new()));
        };

        let Scan { salt, end, records } = checked_scan(disk, path, &contents).await?;
        if end < contents.len() {
            disk.truncate(&file, end as u64)
                .await
                .map_err(StorageError::io("truncate", path))?;
        }
        disk.sync(&file)
            .await
            .map_err(StorageError::io("sync", path))?;
        Ok((Self::new(disk, path, file, salt, end), records))
    }

    /// The records of a file, if there is one, which is left as it is.
    pub async fn read(disk: &D, path: &Path) -> Result<Option<Vec<Bytes>>, StorageError> {
        let Some((_, contents)) = document::read_whole(disk, path).await? else {
            return Ok(None);
        };
        Ok(Some(checked_scan(disk, path, &contents).await?.records))
    }

    /// Adds all of `records` or none, durably. It may be tried again if the disk was full; after a
    /// failed write or sync, every later call fails too.
    pub async fn append(&mut self, records: &[impl AsRef<[u8]>]) -> Result<(), StorageError> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if records.is_empty() {
            return Ok(());
        }
        let payload = encode(self.salt, self.end, records);
        let length = envelope::sealed_bytes(&payload) as u64;
        document::check_size(&self.path, self.end + length)?;
        // Finds a full disk before anything is written.
        self.disk
            .allocate(&self.file, self.end, length)
            .await
            .map_err(StorageError::io("extend", &self.path))?;

        let floor = Floor {
            salt: self.salt,
            bytes: self.end,
        };
        let (written, ()) = zip(self.write(&payload), floor.note(&self.disk, &self.path)).await;
        written.inspect_err(|error| self.failure = Some(error.clone()))?;
        self.end += length;
        Ok(())
    }

    /// Makes `records` the file's whole contents, atomically and durably.
    pub async fn replace(&mut self, records: &[impl AsRef<[u8]>]) -> Result<(), StorageError> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let replacement = Self::stage(&self.disk, &self.path, records).await?;
        let published = document::publish(&self.disk, &self.path).await;
        published.inspect_err(|error| self.failure = Some(error.clone()))?;
        *self = replacement;
        Ok(())
    }

    /// The file's size. Each append takes a whole number of blocks.
    pub fn size_bytes(&self) -> u64 {
        self.end
    }

    fn new(disk: &D, path: &Path, file: D::File, salt: u64, end: usize) -> Self {
        Self {
            disk: disk.clone(),
            path: path.to_owned(),
            file,
            salt,
            end: end as u64,
            failure: None,
        }
    }

    async fn stage(
        disk: &D,
        path: &Path,
        records: &[impl AsRef<[u8]>],
    ) -> Result<Self, StorageError> {
        let salt = fastrand::u64(..);
        let payload = encode(salt, 0, records);
        let file = document::stage(disk, path, KIND, &payload).await?;
        let end = envelope::sealed_bytes(&payload);
        Ok(Self::new(disk, path, file, salt, end))
    }

    async fn write(&self, payload: &[u8]) -> Result<(), StorageError> {
        let buffer = envelope::seal(&self.disk, KIND, payload);
        self.disk
            .write(&self.file, self.end, buffer)
            .await
            .map_err(StorageError::io("write", &self.path))?;
        self.disk
            .sync(&self.file)
            .await
            .map_err(StorageError::io("sync", &self.path))
    }
}

fn encode(salt: u64, position: u64, records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut payload = Vec::new();
    payload.put_u64_le(salt);
    payload.put_u64_le(position);
    for record in records {
        // A record too long for its length field is refused with the rest, by `check_size`.
        payload.put_u32_le(record.as_ref().len() as u32);
        payload.put_slice(record.as_ref());
    }
    payload
}

/// A run of intact appends.
struct Scan {
    salt: u64,
    end: usize,
    records: Vec<Bytes>,
}

async fn checked_scan(
    disk: &impl Disk,
    path: &Path,
    contents: &Bytes,
) -> Result<Scan, StorageError> {
    let intact = scan(path, contents)?;
    match Floor::read(disk, path).await? {
        Some(Floor { salt, bytes }) if salt == intact.salt && bytes > intact.end as u64 => {
            let detail = format!(
                "it ends at byte {}, though {bytes} bytes had been synced",
                intact.end
            );
            Err(StorageError::corrupt(path, detail))
        }
        _ => Ok(intact),
    }
}

fn scan(path: &Path, contents: &Bytes) -> Result<Scan, StorageError> {
    let mut intact = read_append(path, contents, 0)?;
    // Once an append is missing, the rest of the file is searched for one that should not be there.
    let mut position = intact.end;
    while position < contents.len() {
        match read_append(path, contents, position) {
            Ok(append) if append.salt == intact.salt => {
                if position != intact.end {
                    let detail = format!(
                        "it is damaged at byte {}, before intact records",
                        intact.end
                    );
                    return Err(StorageError::corrupt(path, detail));
                }
                intact.records.extend(append.records);
                intact.end = append.end;
                position = append.end;
            }
            Err(newer @ StorageError::NewerFormat { .. }) if position == intact.end => {
                return Err(newer);
            }
            _ => position += BLOCK_BYTES,
        }
    }
    Ok(intact)
}

fn read_append(path: &Path, contents: &Bytes, position: usize) -> Result<Scan, StorageError> {
    let mut payload = envelope::unseal(path, KIND, &contents.slice(position..))?;
    let end = position + envelope::sealed_bytes(&payload);
    let mut parse = || {
        let salt = payload.try_get_u64_le().ok()?;
        if payload.try_get_u64_le().ok()? != position as u64 {
            return None;
        }
        let mut records = Vec::new();
        while payload.has_remaining() {
            let length = payload.try_get_u32_le().ok()? as usize;
            records.push((length <= payload.len()).then(|| payload.split_to(length))?);
        }
        Some(Scan { salt, end, records })
    };
    parse().ok_or_else(|| StorageError::corrupt(path, "its records are malformed"))
}
