//! What commands print. Results go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::{self, Write};

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}\n  check where standard output goes")]
pub(super) struct OutputError(pub(super) io::Error);

/// Prints a line. A closed pipe is no failure: its reader has seen enough.
pub(super) fn say(text: impl Display) -> Result<(), OutputError> {
    // In one piece, since standard output is flushed at each line.
    let text = format!("{text}\n");
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(OutputError(error)),
        _ => Ok(()),
    }
}

pub(super) fn say_json(value: &serde_json::Value) -> Result<(), OutputError> {
    say(format_args!("{value:#}"))
}

pub(super) fn remark(text: impl Display) {
    writeln!(io::stderr(), "{text}").ok();
}

/// Text from a cluster or a file, which must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        let is_reordering = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character.is_control() || is_reordering {
            true => printable.extend(character.escape_default()),
            false => printable.push(character),
        }
    }
    printable
}

/// Such as `1 replica` or `2 replicas`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
