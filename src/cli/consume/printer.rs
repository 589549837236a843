//! Writes records out on another thread, so that a slow reader cannot stop the group's heartbeats.

use std::future::pending;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::format::Format;
use crate::cli::output::OutputError;
use crate::client::ConsumedRecord;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Printer {
    format: Arc<Format>,
    is_terminal: bool,
}

impl Printer {
    pub(super) fn new(format: Format) -> Self {
        Self {
            format: Arc::new(format),
            is_terminal: io::stdout().is_terminal(),
        }
    }

    /// False if the reader has gone.
    pub(super) async fn print(&self, records: Vec<ConsumedRecord>) -> Result<bool, OutputError> {
        let (format, is_terminal) = (self.format.clone(), self.is_terminal);
        let printed = spawn_blocking(move || {
            let mut output = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
            for record in &records {
                format.write(record, is_terminal, &mut output)?;
            }
            output.flush()
        });
        match printed.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            Err(error) => Err(OutputError(error)),
        }
    }
}

/// Ends when the reader of a pipe has gone, which a quiet topic would leave no write to discover.
pub(super) async fn output_closed() {
    let (sender, closed) = oneshot::channel();
    let watch = move || {
        let stdout = io::stdout();
        // With no event asked for, only an error or a hang-up ends the wait.
        let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
        if rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok() {
            sender.send(()).ok();
        }
    };
    // Without the thread, the next write still finds out.
    thread::Builder::new()
        .name("output".into())
        .spawn(watch)
        .ok();
    if closed.await.is_err() {
        pending().await
    }
}
