//! Why a `log` command failed: the cause, and the remedy on a second line.

use std::io;
use std::path::PathBuf;

use crate::cli::output::OutputError;
use crate::storage::{Printable, StorageError};

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum LogError {
    #[error(
        "cannot open {}: {source}\n  name a data directory, a partition's directory or a segment \
         that this user may use",
        Printable(path)
    )]
    Open { path: PathBuf, source: io::Error },
    #[error(
        "{} is not a data directory, a partition's directory or a segment\n  a data directory has a \
         file `identity`, and a segment has a name like 00000000000000000000.log",
        Printable(.0)
    )]
    NotALog(PathBuf),
    #[error(
        "{} is in use by {}\n  stop that broker first; while it runs, it checks its logs by itself",
        Printable(root),
        process.map_or("another process".into(), |id| format!("process {id}"))
    )]
    InUse { root: PathBuf, process: Option<u32> },
    #[error("there is no log of {0} there\n  `ringwake log verify --all` lists the logs")]
    NoSuchLog(String),
    #[error(
        "{} is not in a data directory, so nothing says what it should hold\n  name the node's \
         data directory, or a partition's directory inside it",
        Printable(.0)
    )]
    Loose(PathBuf),
    #[error(
        "the journals or checkpoints of {shown} are damaged, which concerns all of its logs\n  \
         name the whole directory: ringwake log repair {shown}",
        shown = Printable(root)
    )]
    PartOfDamagedDirectory { root: PathBuf },
    #[error(
        "damage was found\n  a node fetches what other replicas have once it starts; for the rest, \
         and if it refuses to start, see `ringwake log repair`"
    )]
    Damaged,
    #[error(
        "the directory of {0} is missing, and nothing gives its topic's name\n  name all of the \
         node's data directories, since one has the controller's log"
    )]
    Unnamed(String),
    #[error("nothing was changed\n  add --yes to repair as described")]
    NotConfirmed,
    #[error(
        "the controller's log is damaged, which this command cannot repair\n  see \
         docs/controller.md"
    )]
    DamagedMetadata,
    #[error("{0}\n  {remedy}", remedy = .0.remedy())]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

impl LogError {
    pub(in crate::cli) fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::NotALog(_)
                | Self::NoSuchLog(_)
                | Self::Loose(_)
                | Self::PartOfDamagedDirectory { .. }
        )
    }
}
