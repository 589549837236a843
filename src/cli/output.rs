//! What commands print. Results go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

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
    say(printable_json(format!("{value:#}")))
}

pub(super) fn json_line(value: &impl Serialize) -> String {
    printable_json(serde_json::to_string(value).expect("every map has strings for keys"))
}

/// JSON lets some characters through that steer a terminal. They can only be in its strings.
fn printable_json(text: String) -> String {
    let is_harmful = |character| character != '\n' && steers_terminal(character);
    if !text.contains(is_harmful) {
        return text;
    }
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match is_harmful(character) {
            true => printable += &format!("\\u{:04x}", u32::from(character)),
            false => printable.push(character),
        }
    }
    printable
}

pub(super) fn remark(text: impl Display) {
    // In one piece, since both commands of a pipe may be writing there.
    io::stderr().write_all(format!("{text}\n").as_bytes()).ok();
}

/// Text from a cluster or a file, which must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match steers_terminal(character) {
            true => printable.extend(character.escape_default()),
            false => printable.push(character),
        }
    }
    printable
}

fn steers_terminal(character: char) -> bool {
    let is_reordering = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || is_reordering
}

/// Node ids with commas between, as flags take them.
pub(super) fn listed(nodes: &[i32]) -> String {
    let nodes: Vec<_> = nodes.iter().map(i32::to_string).collect();
    nodes.join(",")
}

/// Such as `1 replica`, `2 replicas` or `2 batches`.
pub(super) fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    match (count == N::from(1), noun.ends_with("ch")) {
        (true, _) => format!("1 {noun}"),
        (_, true) => format!("{count} {noun}es"),
        (_, false) => format!("{count} {noun}s"),
    }
}
