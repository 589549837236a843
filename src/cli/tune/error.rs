//! Why `tune` or `doctor` failed: the cause, and the remedy on a second line.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::cli::cores::CoresError;
use crate::cli::output::{OutputError, counted, printable};
use crate::host::ProfileError;
use crate::storage::Printable;

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum HostError {
    #[error(
        "cannot use {} as the root: {source}\n  give --root a directory that holds proc/ and sys/",
        Printable(path)
    )]
    Root { path: PathBuf, source: io::Error },
    #[error("cannot tell the CPUs from /sys/devices/system/cpu/online\n  mount /sys")]
    NoCpus,
    #[error(
        "cannot find the drive of {}: {source}\n  check --data-dir, and that this user may reach it",
        Printable(path)
    )]
    DataDirectory { path: PathBuf, source: io::Error },
    #[error(
        "cannot read the profile {}: {source}\n  give --profile throughput, latency or a file",
        Printable(path)
    )]
    NoProfile { path: PathBuf, source: io::Error },
    #[error(
        "the profile {} has a mistake: {}\n  docs/tuning.md describes the format",
        Printable(path),
        printable(&source.to_string())
    )]
    Profile { path: PathBuf, source: ProfileError },
    #[error(
        "cannot keep the old values in {}: {source}\n  run it as root, with room on that drive",
        Printable(path)
    )]
    Originals { path: PathBuf, source: io::Error },
    #[error(
        "the old values in {} are damaged: {}\n  remove the file; a restart of the host restores \
         them",
        Printable(path),
        printable(fault)
    )]
    DamagedOriginals { path: PathBuf, fault: String },
    #[error("another `ringwake tune` is changing this host\n  wait for it to end")]
    Busy,
    #[error(
        "{} could not be changed\n  any others were, and `ringwake tune --undo` restores them",
        counted(*.0, "setting")
    )]
    PartlyApplied(usize),
    #[error(
        "{} could not be restored\n  the old values stay saved for another `ringwake tune --undo`",
        counted(*.0, "setting")
    )]
    PartlyUndone(usize),
    #[error("{} did not pass\n  the report says what to change", counted(*.0, "check"))]
    Unfit(usize),
    #[error(transparent)]
    Cores(#[from] CoresError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

impl HostError {
    pub(in crate::cli) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Root { .. } | Self::NoProfile { .. } | Self::Profile { .. } | Self::Cores(_) => 2,
            Self::Unfit(_) => 3,
            _ => 1,
        })
    }
}
