//! What the commands that talk to a cluster share: a runtime, and the ways in which they fail.

use std::future::pending;
use std::process::ExitCode;

use tokio::sync::oneshot;

use super::connection::ConnectionError;
use super::failure::Failure;
use super::output::OutputError;
use super::signals;
use crate::client::{self, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum CommandError {
    /// A mistake in the arguments: the cause, and the remedy on a second line.
    #[error("{0}")]
    Usage(String),
    /// Any other failure that the command finds by itself, worded likewise.
    #[error("{0}")]
    Failed(String),
    /// With how far it had got.
    #[error("interrupted\n  {0}")]
    Interrupted(String),
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error("{0}{remedy}", remedy = remedy(.0))]
    Client(#[from] client::Error),
}

impl CommandError {
    pub(super) fn usage(text: impl Into<String>) -> Self {
        Self::Usage(text.into())
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Usage(_) => 2,
            Self::Connection(error) if error.is_in_arguments() => 2,
            Self::Interrupted(_) => 130,
            _ => 1,
        })
    }
}

/// Runs a command on this thread.
pub(super) fn block_on<E: Into<Failure>>(
    command: impl Future<Output = Result<(), E>>,
) -> Result<(), Failure> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(Failure::system("start the client"))?;
    let outcome = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome.map_err(Into::into)
}

/// Ends at the first Ctrl-C or SIGTERM after this call. A second ends the process.
pub(super) fn stop_signal() -> impl Future<Output = ()> {
    let (stop, stopped) = oneshot::channel();
    // Without a handler, Ctrl-C still ends the command. It only says less.
    signals::on_stop(move || stop.send(()).unwrap_or(())).ok();
    async {
        if stopped.await.is_err() {
            pending().await
        }
    }
}

/// The controller's own refusals come with theirs.
fn remedy(error: &client::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotAuthorized => "\n  log in as a user with that right; see docs/acls.md",
        ErrorKind::UnknownTopic => "\n  `ringwake topic list` shows the topics",
        ErrorKind::TopicExists => "\n  choose another name, or add --if-not-exists",
        ErrorKind::UnknownGroup => "\n  `ringwake group list` shows the groups",
        ErrorKind::GroupInUse => "\n  stop its members first; `ringwake group describe` shows them",
        ErrorKind::UnknownNode => "\n  `ringwake cluster status` lists the nodes",
        ErrorKind::NotMoving => "\n  `ringwake cluster reassign --list` shows what is moving",
        ErrorKind::TimedOut => {
            "\n  `ringwake cluster status` shows if a node, a drive or the controller is at fault"
        }
        _ => "",
    }
}
