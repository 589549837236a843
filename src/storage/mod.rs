//! Partition logs on disk.

pub mod archive;
mod data_directory;
pub mod disk;
pub mod document;
mod envelope;
mod error;
mod record_file;

pub use archive::ArchiveError;
pub use data_directory::{DataDirectory, DataDirectoryError, DirectoryFault};
pub use error::{Printable, StorageError};
pub use record_file::RecordFile;
