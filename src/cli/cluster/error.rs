//! Why a `ringwake cluster` command failed, and the exit code that says so.

use std::process::ExitCode;

use super::assignment_file::FileError;
use crate::cli::command::CommandError;
use crate::cli::connection::ConnectionError;
use crate::cli::output::OutputError;
use crate::client::{self, Admin, ErrorKind};

const GOES_ON: &str =
    "the job goes on in the cluster; `ringwake cluster status` shows how far it is";

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum OperationError {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    File(#[from] FileError),
    /// What Kafka lacks, and on a second line what to do there instead.
    #[error("this needs a Ringwake cluster: Apache Kafka {0}")]
    NotRingwake(&'static str),
    #[error("{refused} of {asked} partitions were refused\n  the others were changed as asked")]
    PartlyRefused { refused: usize, asked: usize },
    #[error("{0}\n  `ringwake cluster status` shows how things stand")]
    Abandoned(String),
    #[error("cannot follow the job: {0}\n  {GOES_ON}")]
    LostTouch(client::Error),
    #[error("not finished within --timeout\n  {GOES_ON}")]
    Unfinished,
    #[error("interrupted\n  {GOES_ON}")]
    Interrupted,
    #[error("the cluster is not healthy")]
    Unhealthy,
}

impl OperationError {
    pub(in crate::cli) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Command(error) => return error.exit_code(),
            Self::File(_) => 2,
            Self::Unfinished | Self::Unhealthy => 3,
            Self::Interrupted => 130,
            _ => 1,
        })
    }
}

/// Refuses a cluster that lacks Ringwake's own APIs, before anything is asked of it.
pub(super) async fn require_ringwake(
    admin: &Admin,
    lack: &'static str,
) -> Result<(), OperationError> {
    match admin.cluster_status_without_drives().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Err(OperationError::NotRingwake(lack))
        }
        // The job itself may need no right to look.
        Err(error) if error.kind() != ErrorKind::NotAuthorized => Err(error.into()),
        _ => Ok(()),
    }
}

impl From<client::Error> for OperationError {
    fn from(error: client::Error) -> Self {
        Self::Command(error.into())
    }
}

impl From<ConnectionError> for OperationError {
    fn from(error: ConnectionError) -> Self {
        Self::Command(error.into())
    }
}

impl From<OutputError> for OperationError {
    fn from(error: OutputError) -> Self {
        Self::Command(error.into())
    }
}
