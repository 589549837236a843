//! What is kept on disk: partition logs with their journals and checkpoints, and small files.
//!
//! docs/durability.md gives the rules that this module keeps, and docs/disk-format.md the files.

pub mod archive;
mod checkpoint;
mod cleaner;
mod data_directory;
pub mod disk;
pub mod document;
mod envelope;
mod error;
#[cfg(test)]
pub mod golden;
mod journal;
mod layout;
mod log;
pub mod offline;
mod record_file;
mod replay;
mod scanner;
mod store;
#[cfg(test)]
mod tests;
mod trash;

pub use archive::ArchiveError;
pub use checkpoint::Manifest;
pub use cleaner::{CompactionPolicy, Pass, Purpose, Reach};
pub use data_directory::{
    DataDirectory, DataDirectoryError, DirectoryFault, DriveSet, Losses, Roster,
};
pub use error::{Printable, StorageError};
pub use layout::{Layout, topic_of};
pub use log::{Lease, Log, Patch, ReadLimit, RetentionPolicy, RollPolicy};
pub use record_file::RecordFile;
pub use replay::Replay;
pub use store::{
    DiskActivity, Donors, MAX_WINDOW_BYTES, Pacer, Resident, Store, StoreOptions, Stores, Unmended,
    remove_deleted_topics,
};
pub use trash::{Sweeper, Trash, set_aside};
