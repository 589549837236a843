//! Why a `ringwake cluster` command failed, and the exit code that says so.

use std::process::ExitCode;

use super::assignment_file::FileError;
use crate::cli::connection::ConnectionError;
use crate::cli::output::OutputError;
use crate::client::{self, ErrorKind};

const GOES_ON: &str =
    "the job goes on in the cluster; `ringwake cluster status` shows how far it is";

#[derive(Debug, thiserror::Error)]
pub(in crate::cli) enum OperationError {
    #[error("{0}")]
    Arguments(&'static str),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error("{0}{remedy}", remedy = remedy(.0))]
    Client(#[from] client::Error),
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
            Self::Arguments(_) | Self::File(_) => 2,
            Self::Connection(error) if error.is_in_arguments() => 2,
            Self::Unfinished | Self::Unhealthy => 3,
            Self::Interrupted => 130,
            _ => 1,
        })
    }
}

/// The controller's own refusals come with theirs.
fn remedy(error: &client::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotAuthorized => "\n  log in as a user with that right; see docs/acls.md",
        ErrorKind::UnknownNode => "\n  `ringwake cluster status` lists the nodes",
        ErrorKind::NotMoving => "\n  `ringwake cluster reassign --list` shows what is moving",
        ErrorKind::Unsupported => {
            "\n  give --bootstrap a Ringwake node of this release or a later one"
        }
        ErrorKind::TimedOut => {
            "\n  check with `ringwake cluster status` that the cluster has a controller"
        }
        _ => "",
    }
}
