//! This program as a node of a local cluster, seen from the parent and from inside.
//!
//! The parent holds the other end of our standard input and never writes to it. If that closes,
//! the parent died without cleaning up, so we end too and take the data with us.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, ChildStdin, ChildStdout, Command, ExitCode, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

use super::directory::PREFIX;
use crate::error::Error;

/// The first argument of a child. Then come its directory and the arguments of `ringwake`.
/// Without those it only waits to clean up.
const MARKER: &str = "--be-temporary-broker";

/// A child process. Dropping it kills the process, and leaves the directory alone.
pub struct Child {
    process: process::Child,
    /// Kept apart from the process, since waiting for that would close it.
    _lifeline: Option<ChildStdin>,
}

/// The command that starts this program again.
pub fn this_program() -> Command {
    // Unlike our path, this names the same program after a rebuild or an upgrade.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env!("CARGO_PKG_NAME"));
    // Out of the terminal's group, so that Ctrl-C leaves it up for the audit to finish.
    command.process_group(0);
    command
}

/// The command for a child that removes `directory` if we die.
pub(super) fn command(directory: &Path) -> Command {
    let mut command = this_program();
    // They may describe a real node, which a temporary one must not join or imitate.
    ringwake::internals::cli::withhold_variables(&mut command);
    command.arg(MARKER).arg(directory).stdin(Stdio::piped());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Child {
    pub fn spawn(command: &mut Command) -> Result<Self, Error> {
        let mut process = (command.spawn()).map_err(Error::io("start a child process"))?;
        Ok(Self {
            _lifeline: process.stdin.take(),
            process,
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.process.stdout.take()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>, Error> {
        (self.process.try_wait()).map_err(Error::io("watch a child process"))
    }

    pub fn signal(&self, signal: Signal) -> Result<(), Error> {
        kill_process(Pid::from_child(&self.process), signal)
            .map_err(|error| Error::io("signal a child process")(error.into()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Serves until killed. `None` at once if these are not the arguments of a child.
pub fn serve_if_asked(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    arguments.nth(1).filter(|first| first == MARKER)?;
    let directory = arguments.next().map(PathBuf::from);
    let directory = directory.filter(|directory| is_temporary(directory))?;

    // Wakes us if we are frozen when the parent dies. It fails only for an invalid signal.
    let _ = set_parent_process_death_signal(Some(Signal::CONT));
    // `ps` would show the last part of the path that we were started by.
    let _ = std::fs::write("/proc/self/comm", "ringwake");
    let mut arguments = arguments.peekable();
    if arguments.peek().is_none() {
        clean_up_after_parent(&directory);
    }
    std::thread::spawn(move || clean_up_after_parent(&directory));
    let program = std::iter::once(OsString::from("ringwake"));
    Some(ringwake::internals::cli::main(program.chain(arguments)))
}

fn clean_up_after_parent(directory: &Path) -> ! {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    // Replacing the process ends the shards first. Every child does this, so nothing writes
    // during the last one's removal.
    let _ = Command::new("rm").args(["-rf", "--"]).arg(directory).exec();
    let _ = std::fs::remove_dir_all(directory);
    process::exit(1);
}

fn is_temporary(directory: &Path) -> bool {
    let name = directory.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(PREFIX))
}
