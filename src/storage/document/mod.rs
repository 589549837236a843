//! Small files that are replaced whole. After a crash a document is the old one or the new one.
//!
//! One document is saved by one task at a time.

#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

use bytes::Bytes;

use super::disk::{BLOCK_BYTES, Disk, OpenMode};
use super::{StorageError, envelope};

/// The most that a document or a record file may hold, as each is read in one piece.
const MAX_FILE_BYTES: u64 = 1 << 30;
const STAGED_EXTENSION: &str = "tmp";

/// Replaces the document at `path`, durably. `kind` says what it holds, and is its first bytes.
pub async fn save<D: Disk>(
    disk: &D,
    path: &Path,
    kind: [u8; 8],
    payload: &[u8],
) -> Result<(), StorageError> {
    stage(disk, path, kind, payload).await?;
    publish(disk, path).await
}

/// The document's payload, or `None` if there is no such file.
///
/// What it returns is durable, even if the process that saved it was killed before its last sync.
pub async fn load<D: Disk>(
    disk: &D,
    path: &Path,
    kind: [u8; 8],
) -> Result<Option<Bytes>, StorageError> {
    match read_whole(disk, path).await? {
        Some((_, contents)) => envelope::unseal(path, kind, &contents).map(Some),
        None => Ok(None),
    }
}

/// Writes and syncs the file that is to replace `path`. A failure here leaves `path` as it was.
pub(super) async fn stage<D: Disk>(
    disk: &D,
    path: &Path,
    kind: [u8; 8],
    payload: &[u8],
) -> Result<D::File, StorageError> {
    check_size(path, envelope::sealed_bytes(payload) as u64)?;
    let staged = path.with_added_extension(STAGED_EXTENSION);
    let failed = |action| StorageError::io(action, &staged);
    let file = disk
        .open(&staged, OpenMode::Create)
        .await
        .map_err(failed("create"))?;
    // A crash may have left a longer one.
    if disk.size(&file).await.map_err(failed("measure"))? > 0 {
        disk.truncate(&file, 0).await.map_err(failed("truncate"))?;
    }
    disk.write(&file, 0, envelope::seal(disk, kind, payload))
        .await
        .map_err(failed("write"))?;
    disk.sync(&file).await.map_err(failed("sync"))?;
    Ok(file)
}

/// Puts the staged file in the place of `path`.
pub(super) async fn publish<D: Disk>(disk: &D, path: &Path) -> Result<(), StorageError> {
    disk.rename(&path.with_added_extension(STAGED_EXTENSION), path)
        .await
        .map_err(StorageError::io("replace", path))?;
    sync_name(disk, path).await
}

/// Opens and reads a file, if there is one, and makes its name durable.
pub(super) async fn read_whole<D: Disk>(
    disk: &D,
    path: &Path,
) -> Result<Option<(D::File, Bytes)>, StorageError> {
    let failed = |action| StorageError::io(action, path);
    let file = match disk.open(path, OpenMode::Existing).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(failed("open"))?,
    };
    let size = disk.size(&file).await.map_err(failed("measure"))?;
    if size > MAX_FILE_BYTES {
        let detail = format!("it is {size} bytes long, more than such a file can be");
        return Err(StorageError::corrupt(path, detail));
    }
    let length = (size as usize).next_multiple_of(BLOCK_BYTES);
    let contents = disk.read(&file, 0, length).await.map_err(failed("read"))?;
    sync_name(disk, path).await?;
    Ok(Some((file, contents)))
}

/// Refuses to write a file that `read_whole` would refuse to read.
pub(super) fn check_size(path: &Path, size: u64) -> Result<(), StorageError> {
    if size > MAX_FILE_BYTES {
        return Err(StorageError::io("write", path)(
            io::ErrorKind::FileTooLarge.into(),
        ));
    }
    Ok(())
}

async fn sync_name<D: Disk>(disk: &D, path: &Path) -> Result<(), StorageError> {
    let directory = path.parent().expect("a file is in a directory");
    disk.sync_directory(directory)
        .await
        .map_err(StorageError::io("sync", directory))
}
