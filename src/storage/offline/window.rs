//! Reads a file at any position, and goes on past blocks that the drive cannot read.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::storage::StorageError;
use crate::storage::disk::{BLOCK_BYTES, Disk, OpenMode};

pub(super) const READ_BYTES: usize = 1 << 20;

pub(super) struct Window<'a, D: Disk> {
    disk: &'a D,
    file: D::File,
    pub path: PathBuf,
    pub size: u64,
    /// The first block that gave an IO error. Such blocks read as zeros.
    pub unreadable: Option<u64>,
    start: u64,
    bytes: Bytes,
}

impl<'a, D: Disk> Window<'a, D> {
    /// `None` if there is no such file.
    pub async fn open(disk: &'a D, path: &Path) -> Result<Option<Self>, StorageError> {
        let file = match disk.open(path, OpenMode::Existing).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(StorageError::io("open", path))?,
        };
        let size = disk.size(&file).await;
        Ok(Some(Self {
            disk,
            file,
            path: path.to_owned(),
            size: size.map_err(StorageError::io("measure", path))?,
            unreadable: None,
            start: 0,
            bytes: Bytes::new(),
        }))
    }

    /// `length` bytes, unless the file ends sooner.
    pub async fn at(&mut self, position: u64, length: usize) -> Result<Bytes, StorageError> {
        let end = position.saturating_add(length as u64).min(self.size);
        if position >= end {
            return Ok(Bytes::new());
        }
        if position < self.start || end > self.start + self.bytes.len() as u64 {
            self.start = position - position % BLOCK_BYTES as u64;
            let wanted = (end - self.start).max(READ_BYTES as u64);
            let length = wanted.min(self.size - self.start) as usize;
            self.bytes = self.load(length.next_multiple_of(BLOCK_BYTES)).await?;
        }
        let place = |position: u64| ((position - self.start) as usize).min(self.bytes.len());
        Ok(self.bytes.slice(place(position)..place(end)))
    }

    pub async fn is_zero_from(&mut self, position: u64) -> Result<bool, StorageError> {
        for position in (position..self.size).step_by(READ_BYTES) {
            let bytes = self.at(position, READ_BYTES).await?;
            if bytes.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn load(&mut self, length: usize) -> Result<Bytes, StorageError> {
        if let Some(bytes) = self.read(self.start, length).await? {
            return Ok(bytes);
        }
        let mut bytes = Vec::with_capacity(length);
        for position in (self.start..self.start + length as u64).step_by(BLOCK_BYTES) {
            match self.read(position, BLOCK_BYTES).await? {
                Some(block) => bytes.extend_from_slice(&block),
                None => {
                    self.unreadable.get_or_insert(position);
                    bytes.extend_from_slice(&[0; BLOCK_BYTES]);
                }
            }
        }
        Ok(bytes.into())
    }

    async fn read(&self, position: u64, length: usize) -> Result<Option<Bytes>, StorageError> {
        match self.disk.read(&self.file, position, length).await {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(None),
            read => (read.map(Some)).map_err(StorageError::io("read", &self.path)),
        }
    }
}
