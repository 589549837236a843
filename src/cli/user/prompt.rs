//! Gets a new password from a file, a pipe or the person at the terminal.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::Path;

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::cli::command::CommandError;
use crate::cli::security::password::{self, PasswordError};

pub(super) fn new_password(file: Option<&Path>) -> Result<String, CommandError> {
    let unusable = |source: &str, error| {
        CommandError::usage(format!(
            "cannot read a password from {source}: {error}\n  give --password-file a file with \
             the password as its only line"
        ))
    };
    if let Some(path) = file.filter(|path| *path != Path::new("-")) {
        return password::read(path).map_err(|error| unusable(&format!("{path:?}"), error));
    }
    if !io::stdin().is_terminal() {
        return password::read_from(io::stdin()).map_err(|it| unusable("standard input", it));
    }
    let ask = |question| ask_unseen(question).map_err(|error| unusable("the terminal", error));
    let password = ask("New password: ")?;
    match ask("Once more: ")? == password {
        true => Ok(password),
        false => Err(CommandError::usage(
            "the two passwords differ\n  nothing was changed",
        )),
    }
}

fn ask_unseen(question: &str) -> Result<String, PasswordError> {
    let terminal = io::stdin();
    let usual = tcgetattr(&terminal).map_err(io::Error::from)?;
    let mut unseen = usual.clone();
    unseen.local_modes.remove(LocalModes::ECHO);
    unseen.local_modes.insert(LocalModes::ECHONL);
    tcsetattr(&terminal, OptionalActions::Now, &unseen).map_err(io::Error::from)?;
    write!(io::stderr(), "{question}").ok();
    // The terminal limits the length of a line.
    let mut line = Vec::new();
    let read = terminal.lock().read_until(b'\n', &mut line);
    tcsetattr(&terminal, OptionalActions::Now, &usual).ok();
    read?;
    password::read_from(&line[..])
}
