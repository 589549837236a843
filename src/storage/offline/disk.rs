//! The host's file systems through ordinary blocking calls, which need no io_uring, no direct IO
//! and, for reading, no right to write.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use rustix::fs::{Advice, fadvise};

use crate::storage::disk::{Disk, OpenMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainDisk {
    /// Refuses every change, and has nothing to sync.
    ReadOnly,
    Writable,
}

impl PlainDisk {
    fn change(self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::ReadOnly => Err(io::ErrorKind::ReadOnlyFilesystem.into()),
            Self::Writable => change(),
        }
    }

    fn flush(self, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::ReadOnly => Ok(()),
            Self::Writable => flush(),
        }
    }
}

impl Disk for PlainDisk {
    type File = File;
    type Buffer = Vec<u8>;

    fn buffer(&self, length: usize) -> Vec<u8> {
        vec![0; length]
    }

    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<File> {
        assert!(mode != OpenMode::WriteThrough, "only a journal needs that");
        let is_writable = *self == Self::Writable;
        let mut options = OpenOptions::new();
        options.read(true).write(is_writable);
        options.create(is_writable && mode == OpenMode::Create);
        let file = options.open(path)?;
        // The broker reads the drive, so a sound copy in the page cache must not hide damage.
        fadvise(&file, 0, None, Advice::DontNeed).ok();
        Ok(file)
    }

    async fn write(&self, file: &File, position: u64, buffer: Vec<u8>) -> io::Result<()> {
        self.change(|| file.write_all_at(&buffer, position))
    }

    async fn read(&self, file: &File, position: u64, length: usize) -> io::Result<Bytes> {
        let (mut buffer, mut filled) = (vec![0; length], 0);
        while filled < length {
            match file.read_at(&mut buffer[filled..], position + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        buffer.truncate(filled);
        Ok(buffer.into())
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        self.flush(|| file.sync_all())
    }

    async fn size(&self, file: &File) -> io::Result<u64> {
        Ok(file.metadata()?.len())
    }

    async fn truncate(&self, file: &File, size: u64) -> io::Result<()> {
        self.change(|| file.set_len(size))
    }

    async fn allocate(&self, file: &File, position: u64, length: u64) -> io::Result<()> {
        self.change(|| file.set_len(file.metadata()?.len().max(position + length)))
    }

    async fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let mut names = fs::read_dir(directory)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }

    async fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.change(|| fs::create_dir_all(path))
    }

    async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.flush(|| File::open(path)?.sync_all())
    }

    async fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.change(|| fs::remove_dir_all(path))
    }

    async fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change(|| fs::remove_file(path))
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(|| fs::rename(from, to))
    }

    async fn sync_everything(&self, path: &Path) -> io::Result<()> {
        self.flush(|| Ok(rustix::fs::syncfs(File::open(path)?)?))
    }

    async fn free_bytes(&self, path: &Path) -> io::Result<u64> {
        let space = rustix::fs::statvfs(path)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}
