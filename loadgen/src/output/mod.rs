//! What people see: progress on standard error, and the summary on standard output.

pub mod destination;
pub mod progress;
pub mod summary;

use std::io::Write;

/// Escapes control characters but line ends, since brokers and users supply some of the text.
fn printable(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Printable, with the lines of a message joined.
pub fn one_line(text: &str) -> String {
    let lines: Vec<&str> = text.split('\n').map(str::trim).collect();
    printable(&lines.join("; "))
}

/// A line on standard error. A closed stream is no reason to skip cleaning up.
pub fn note(text: &str) {
    let _ = std::io::stderr().write_all((printable(text) + "\n").as_bytes());
}

pub fn warn_of_debug_build() {
    if cfg!(debug_assertions) {
        note("warning: this is a debug build; use --release for figures that mean anything");
    }
}

/// A line on standard output.
pub fn print(text: &str) {
    let _ = std::io::stdout().write_all((printable(text) + "\n").as_bytes());
}
