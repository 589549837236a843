//! Reads a password from a file, since any user of the host can see a process's arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_BYTES: usize = 1024;

/// None of these holds any part of the password.
#[derive(Debug, thiserror::Error)]
pub enum PasswordError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it has more than {MAX_FILE_BYTES} bytes")]
    TooLong,
    #[error("it has more than one line")]
    SeveralLines,
    #[error("it is not UTF-8 text")]
    NotText,
}

pub fn read(path: &Path) -> Result<String, PasswordError> {
    read_from(File::open(path)?)
}

pub(in crate::cli) fn read_from(source: impl Read) -> Result<String, PasswordError> {
    let mut contents = Vec::new();
    source
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut contents)?;
    parse(&contents).map(str::to_owned)
}

/// Leaves out what editors add unasked. Spaces are part of the password.
fn parse(contents: &[u8]) -> Result<&str, PasswordError> {
    if contents.len() > MAX_FILE_BYTES {
        return Err(PasswordError::TooLong);
    }
    let text = str::from_utf8(contents).map_err(|_| PasswordError::NotText)?;
    let line_ends = ['\r', '\n'];
    match text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(line_ends)
    {
        "" => Err(PasswordError::Empty),
        text if text.contains(line_ends) => Err(PasswordError::SeveralLines),
        // PLAIN could not carry it.
        text if text.contains('\0') => Err(PasswordError::NotText),
        password => Ok(password),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_and_a_byte_order_mark_are_dropped_and_spaces_kept() {
        for contents in [" pä ss ", " pä ss \n", "\u{feff} pä ss \r\n\r\n"] {
            assert_eq!(parse(contents.as_bytes()).unwrap(), " pä ss ");
        }
    }

    #[test]
    fn what_nobody_could_type_is_refused() {
        let long = [b'x'; MAX_FILE_BYTES + 1];
        for contents in [&b""[..], b"\n", b"one\ntwo\n", b"\xff", b"a\0b", &long] {
            assert!(parse(contents).is_err(), "{contents:?}");
        }
    }
}
