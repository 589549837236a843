//! A real drive, through io_uring with direct IO.
//!
//! Data is never copied: the kernel writes from the caller's buffer, and a read returns the memory
//! it filled. Calls that io_uring does not offer run on the shard's helper threads.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{self, Path};
use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use async_lock::Semaphore;
use bytes::Bytes;
use glommio::GlommioError;
use glommio::io::{Directory, DmaBuffer, DmaFile, OpenOptions};

use super::claim::{Claim, Purpose};
use super::{BLOCK_BYTES, Disk, OpenMode};
use crate::runtime::{HELPERS_PER_DRIVE, lend, unblock};

/// The host's file systems. It works on any shard, but a file stays on the shard that opened it.
///
/// With its clones, it takes no more helper threads than one drive may have. So a drive that is
/// stuck leaves the rest to the others.
#[derive(Clone, Debug)]
pub struct DirectDisk {
    helpers: Arc<Semaphore>,
}

impl Default for DirectDisk {
    fn default() -> Self {
        let helpers = Arc::new(Semaphore::new(HELPERS_PER_DRIVE));
        Self { helpers }
    }
}

#[derive(Debug)]
pub struct DirectFile(DmaFile);

impl AsFd for DirectFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Disk for DirectDisk {
    type File = DirectFile;
    type Buffer = DmaBuffer;

    fn buffer(&self, length: usize) -> DmaBuffer {
        debug_assert!(length.is_multiple_of(BLOCK_BYTES));
        // glommio cannot allocate nothing.
        let mut buffer = glommio::allocate_dma_buffer(length.max(BLOCK_BYTES));
        buffer.trim_to_size(length);
        buffer
    }

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<DirectFile> {
        let mut options = OpenOptions::new();
        options.read(true).write(true);
        options.create(mode != OpenMode::Existing);
        if mode == OpenMode::WriteThrough {
            options.custom_flags(libc::O_DSYNC);
        }
        let _claim = Claim::acquire(Purpose::Open, path).await;
        options.dma_open(path).await.map(DirectFile).map_err(cause)
    }

    async fn write(&self, file: &DirectFile, position: u64, buffer: DmaBuffer) -> io::Result<()> {
        debug_assert!(position.is_multiple_of(BLOCK_BYTES as u64));
        let (mut position, mut buffer) = (position, Rc::new(buffer));
        loop {
            let write = file.0.write_rc_at(Rc::clone(&buffer), position);
            let written = write.await.map_err(cause)?;
            if written == buffer.len() {
                return Ok(());
            }
            // A write stops short when the disk fills up, and only the next one says why.
            let whole_blocks = written - written % BLOCK_BYTES;
            if whole_blocks == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            let mut rest = self.buffer(buffer.len() - whole_blocks);
            rest.as_bytes_mut()
                .copy_from_slice(&buffer.as_bytes()[whole_blocks..]);
            position += whole_blocks as u64;
            buffer = Rc::new(rest);
        }
    }

    async fn read(&self, file: &DirectFile, position: u64, length: usize) -> io::Result<Bytes> {
        debug_assert!((position | length as u64).is_multiple_of(BLOCK_BYTES as u64));
        if length == 0 {
            return Ok(Bytes::new());
        }
        // Not `read_at`, which can return bytes from past the file's end.
        let read = file.0.read_at_aligned(position, length);
        read.await.map(lend).map_err(cause)
    }

    async fn sync(&self, file: &DirectFile) -> io::Result<()> {
        file.0.fdatasync().await.map_err(cause)
    }

    async fn size(&self, file: &DirectFile) -> io::Result<u64> {
        file.0.file_size().await.map_err(cause)
    }

    async fn truncate(&self, file: &DirectFile, size: u64) -> io::Result<()> {
        // glommio has a helper thread do this.
        let _turn = self.helpers.acquire().await;
        file.0.truncate(size).await.map_err(cause)
    }

    async fn allocate(&self, file: &DirectFile, position: u64, length: u64) -> io::Result<()> {
        if length == 0 {
            return Ok(());
        }
        // glommio can only allocate from the start. What is there already is left alone.
        let allocate = file.0.pre_allocate(position + length, false);
        allocate.await.map_err(cause)
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        self.unblock_with(directory, |directory| {
            let mut names = fs::read_dir(directory)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<io::Result<Vec<_>>>()?;
            names.sort_unstable();
            Ok(names)
        })
        .await
    }

    async fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.unblock_with(path, |path| match fs::create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            created => created,
        })
        .await
    }

    async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let directory = Directory::open(path::absolute(path)?).await;
        directory.map_err(cause)?.sync().await.map_err(cause)
    }

    async fn remove_directory(&self, path: &Path) -> io::Result<()> {
        let _claim = Claim::acquire(Purpose::Unlink, path).await;
        self.unblock_with(path, |path| fs::remove_dir_all(path))
            .await
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        let _claim = Claim::acquire(Purpose::Unlink, path).await;
        self.unblock_with(path, |path| fs::remove_file(path)).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _claim = Claim::acquire(Purpose::Unlink, from).await;
        let to = to.to_owned();
        self.unblock_with(from, |from| fs::rename(from, to)).await
    }

    async fn sync_everything(&self, path: &Path) -> io::Result<()> {
        self.unblock_with(path, |path| Ok(rustix::fs::syncfs(fs::File::open(path)?)?))
            .await
    }

    async fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        self.unblock_with(path, |path| {
            let space = rustix::fs::statvfs(path)?;
            Ok(space.f_bavail.saturating_mul(space.f_frsize))
        })
        .await
    }
}

impl DirectDisk {
    async fn unblock_with<T: Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = path.to_owned();
        let turn = self.helpers.acquire_arc().await;
        // The call keeps the turn, since it runs on if its caller gives up.
        unblock(move || {
            let _turn = turn;
            call(&path)
        })
        .await
    }
}

/// The system's own error. glommio's conversion would drop its code and repeat the path.
fn cause(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
