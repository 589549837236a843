//! Why a data directory cannot be used: the cause, and the remedy on a second line.

use std::io;
use std::path::PathBuf;

use crate::protocol::NodeId;
use crate::storage::{Printable, StorageError};

#[derive(Debug, thiserror::Error)]
#[error("cannot open {}: {fault}", Printable(path))]
pub struct DataDirectoryError {
    pub path: PathBuf,
    pub fault: DirectoryFault,
}

#[derive(Debug, thiserror::Error)]
pub enum DirectoryFault {
    #[error(
        "{} is using it\n  stop that broker, or choose another --data-dir",
        process.map_or("another process".into(), |id| format!("process {id}"))
    )]
    Locked { process: Option<u32> },
    #[error(
        "it belongs to node {owner}, and this is node {node}\n  start with --node-id {owner}, or \
         choose another --data-dir"
    )]
    AnotherNode { owner: NodeId, node: NodeId },
    #[error(
        "it belongs to cluster {owner:?}, not to {cluster:?}\n  join the cluster it came from, or \
         choose another --data-dir"
    )]
    AnotherCluster { owner: String, cluster: String },
    #[error(
        "it has format version {found}, and this ringwake reads up to {known}\n  run the newer \
         ringwake that wrote it, or choose another --data-dir"
    )]
    NewerFormat { found: u32, known: u32 },
    #[error(
        "it holds {entry:?} but no ringwake identity file\n  choose an empty or new --data-dir, or \
         restore the file `identity` if this was a broker's directory"
    )]
    NotOurs { entry: String },
    #[error(
        "its file `identity` is damaged or is not ringwake's\n  restore that file from a backup, \
         or choose another --data-dir"
    )]
    DamagedIdentity,
    #[error(
        "its file system has no direct IO ({reason})\n  choose a --data-dir on a disk, with a file \
         system such as ext4 or XFS"
    )]
    NoDirectIo { reason: &'static str },
    #[error(
        "it is not writable: {0}\n  give this user write access to it (under systemd, also with \
         ReadWritePaths=), or choose another --data-dir"
    )]
    NotWritable(io::Error),
    #[error("it is not a directory\n  choose another --data-dir")]
    NotADirectory,
    #[error("{0}\n  check the path, the disk and its free space, or choose another --data-dir")]
    Io(io::Error),
    #[error("a node has at most {most} data directories\n  give one --data-dir for each drive")]
    TooMany { most: usize },
    #[error(
        "it is the same as --data-dir {}, or one lies inside the other\n  give one --data-dir for \
         each drive",
        Printable(other)
    )]
    Overlaps { other: PathBuf },
    #[error(
        "it is a copy of {}\n  give only the one that the node last ran with",
        Printable(other)
    )]
    Copy { other: PathBuf },
    #[error(
        "it has served a node, but never along with {}\n  leave one of them out; only an empty or \
         new directory can be added",
        Printable(home)
    )]
    Stranger { home: PathBuf },
    #[error(
        "{0}\n  copy the file `drives` from another data directory that this node used when it \
         last ran, or restore it from a backup"
    )]
    DamagedRoster(StorageError),
    #[error(
        "--lost-drive {id:016x} names it\n  empty it, or leave out that flag or this --data-dir"
    )]
    GivenUp { id: u64 },
    #[error(
        "the drive that was there has the controller's log, and it has been emptied or replaced, \
         or no --data-dir names it\n  mount it and start again. If it is gone for good and there \
         are other nodes, give an empty --data-dir in its place and --lost-drive {id:016x}, which \
         keeps the other drives' data"
    )]
    HomeMissing { id: u64 },
    #[error(
        "it had the controller's log, and this node knows of no other to fetch that from\n  give \
         --join or --voters, or restore the directory from a backup"
    )]
    HomeLostAlone,
    #[error(
        "it had the controller's log, which needs a new home\n  add a --data-dir that is empty or \
         new; it may share a drive with another"
    )]
    NoNewHome,
}

impl DirectoryFault {
    /// Whether a failed drive would explain it, and not only a mistake in the flags.
    pub(super) fn may_be_the_drives(&self) -> bool {
        match self {
            Self::Io(error) => !matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)),
            Self::NotOurs { .. }
            | Self::DamagedIdentity
            | Self::NotWritable(_)
            | Self::NotADirectory => true,
            _ => false,
        }
    }
}

impl DataDirectoryError {
    /// Without the remedy, which is for a start that is refused.
    pub fn into_cause(self) -> StorageError {
        let explained = self.fault.to_string();
        let cause = explained.lines().next().unwrap_or_default();
        StorageError::io("open", self.path)(io::Error::other(cause))
    }
}

impl From<io::Error> for DirectoryFault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied, ReadOnlyFilesystem};
        match error.kind() {
            PermissionDenied | ReadOnlyFilesystem => Self::NotWritable(error),
            AlreadyExists | NotADirectory => Self::NotADirectory,
            _ => Self::Io(error),
        }
    }
}
