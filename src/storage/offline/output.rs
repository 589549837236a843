//! Writes a new file from start to end.

use std::path::{Path, PathBuf};

use super::window::{READ_BYTES, Window};
use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

const WRITE_BYTES: usize = 1 << 20;

pub(super) struct Output<'a, D: Disk> {
    disk: &'a D,
    file: D::File,
    path: PathBuf,
    written: u64,
    unwritten: Vec<u8>,
}

impl<'a, D: Disk> Output<'a, D> {
    /// Also makes the directories that lead to it from `root`.
    pub async fn create(disk: &'a D, root: &Path, path: &Path) -> Result<Self, StorageError> {
        let is_inside = |directory: &&Path| directory.starts_with(root) && *directory != root;
        let directories: Vec<_> = path.ancestors().skip(1).take_while(is_inside).collect();
        for directory in directories.into_iter().rev() {
            let created = disk.create_directory(directory).await;
            created.map_err(StorageError::io("create", directory))?;
        }
        let file = disk.open(path, OpenMode::Create).await;
        Ok(Self {
            disk,
            file: file.map_err(StorageError::io("create", path))?,
            path: path.to_owned(),
            written: 0,
            unwritten: Vec::new(),
        })
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        self.unwritten.extend_from_slice(bytes);
        match self.unwritten.len() {
            ..WRITE_BYTES => Ok(()),
            length => self.write(length - length % BLOCK_BYTES).await,
        }
    }

    /// Neither the file nor its name is synced yet.
    pub async fn finish(mut self) -> Result<(), StorageError> {
        let size = self.written + self.unwritten.len() as u64;
        let length = self.unwritten.len().next_multiple_of(BLOCK_BYTES);
        if length > 0 {
            self.unwritten.resize(length, 0);
            self.write(length).await?;
        }
        let cut = self.disk.truncate(&self.file, size).await;
        cut.map_err(StorageError::io("truncate", &self.path))
    }

    async fn write(&mut self, length: usize) -> Result<(), StorageError> {
        let mut buffer = self.disk.buffer(length);
        buffer.as_mut().copy_from_slice(&self.unwritten[..length]);
        self.unwritten.drain(..length);
        let written = self.disk.write(&self.file, self.written, buffer).await;
        self.written += length as u64;
        written.map_err(StorageError::io("write", &self.path))
    }
}

/// Copies a file under `root`, if there is one, to the same place under `copies`.
pub(super) async fn keep_copy(
    disk: &impl Disk,
    root: &Path,
    path: &Path,
    copies: &Path,
) -> Result<(), StorageError> {
    let Some(mut original) = Window::open(disk, path).await? else {
        return Ok(());
    };
    let place = path.strip_prefix(root).expect("it is in the directory");
    let mut copy = Output::create(disk, root, &copies.join(place)).await?;
    for position in (0..original.size).step_by(READ_BYTES) {
        (copy.append(&original.at(position, READ_BYTES).await?)).await?;
    }
    copy.finish().await
}
