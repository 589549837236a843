//! Why a data directory cannot be used: the cause, and the remedy on a second line.

use std::io;
use std::path::PathBuf;

use crate::protocol::NodeId;
use crate::storage::Printable;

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
        "it is not writable: {0}\n  give this user write access to it, or choose another --data-dir"
    )]
    NotWritable(io::Error),
    #[error("it is not a directory\n  choose another --data-dir")]
    NotADirectory,
    #[error("{0}\n  check the path, the disk and its free space, or choose another --data-dir")]
    Io(io::Error),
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
