//! This program as a temporary broker.
//!
//! The parent holds the other end of our standard input and never writes to it. If that closes,
//! the parent died without cleaning up, so we end too and take the data with us.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use rustix::process::{Signal, set_parent_process_death_signal};

use super::directory::PREFIX;

/// The first argument of a child. Then come its directory and the arguments of `ringwake`.
pub const MARKER: &str = "--be-temporary-broker";

/// Serves until killed. `None` at once if these are not the arguments of a child.
pub fn serve_if_asked(mut arguments: impl Iterator<Item = OsString>) -> Option<ExitCode> {
    arguments.nth(1).filter(|first| first == MARKER)?;
    let directory = arguments.next().map(PathBuf::from);
    let directory = directory.filter(|directory| is_temporary(directory))?;

    // Wakes us if we are frozen when the parent dies. It fails only for an invalid signal.
    let _ = set_parent_process_death_signal(Some(Signal::CONT));
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        // Replacing the process ends the shards first, so none writes during the removal.
        let _ = Command::new("rm")
            .args(["-rf", "--"])
            .arg(&directory)
            .exec();
        let _ = std::fs::remove_dir_all(&directory);
        std::process::exit(1);
    });
    let program = std::iter::once(OsString::from("ringwake"));
    Some(ringwake::internals::cli::main(program.chain(arguments)))
}

fn is_temporary(directory: &Path) -> bool {
    let name = directory.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with(PREFIX))
}
