//! The one way storage reaches a drive.
//!
//! Nothing written is durable until its file is synced, and no new, renamed or removed name is
//! until its directory is. An operation that has been polled must be awaited to its end: a
//! dropped write may still land.

mod claim;
mod direct;
mod simulated;
#[cfg(test)]
pub(super) mod tests;

use std::io;
use std::path::Path;

use bytes::Bytes;

pub use direct::{DirectDisk, DirectFile};
pub use simulated::{SimulatedDisk, SimulatedFile};

/// Every read and write starts and ends on a multiple of this.
pub const BLOCK_BYTES: usize = 4096;

/// A file system, as one shard sees it.
#[allow(async_fn_in_trait, reason = "these futures never leave their shard")]
pub trait Disk: Clone + 'static {
    type File: 'static;
    type Buffer: AsMut<[u8]> + 'static;

    /// Memory for one write, with arbitrary contents. `length` is a whole number of blocks.
    fn buffer(&self, length: usize) -> Self::Buffer;

    /// Opens a file for reading and writing. Dropping the handle closes it.
    async fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Self::File>;
    /// Writes all of `buffer`, or fails.
    async fn write(&self, file: &Self::File, position: u64, buffer: Self::Buffer)
    -> io::Result<()>;
    /// Reads `length` bytes, or up to the file's end. The result may cross threads.
    async fn read(&self, file: &Self::File, position: u64, length: usize) -> io::Result<Bytes>;
    /// Makes the file's contents and size durable.
    async fn sync(&self, file: &Self::File) -> io::Result<()>;
    async fn size(&self, file: &Self::File) -> io::Result<u64>;
    async fn truncate(&self, file: &Self::File, size: u64) -> io::Result<()>;
    /// Reserves space that reads as zeros, growing the file if it ends sooner.
    async fn allocate(&self, file: &Self::File, position: u64, length: u64) -> io::Result<()>;

    /// The names in a directory, sorted.
    async fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Succeeds if the directory exists already. Its parent must.
    async fn create_directory(&self, path: &Path) -> io::Result<()>;
    async fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and everything in it.
    async fn remove_directory(&self, path: &Path) -> io::Result<()>;
    async fn remove_file(&self, path: &Path) -> io::Result<()>;
    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Syncs every file and directory of the file system that holds `path`.
    async fn sync_everything(&self, path: &Path) -> io::Result<()>;
    /// The space left to this user on the file system that holds `path`.
    async fn free_bytes(&self, path: &Path) -> io::Result<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Fails with `NotFound` if there is no such file.
    Existing,
    /// Creates the file if it is missing, and keeps its contents if not.
    Create,
    /// Like `Create`, and each write is durable when it completes. Saves a system call per sync.
    WriteThrough,
}
