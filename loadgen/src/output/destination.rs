//! Where a command's summary and its JSON go.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::{note, print};
use crate::error::Error;
use crate::results::to_json;

const STANDARD_OUTPUT: &str = "-";

pub struct Destination<'a> {
    json: Option<&'a Path>,
}

impl<'a> Destination<'a> {
    /// Takes `--json`. A file that cannot be written is found out before the run, not after it.
    pub fn new(json: Option<&'a Path>) -> Result<Self, Error> {
        if let Some(path) = json.filter(|path| *path != Path::new(STANDARD_OUTPUT)) {
            try_writing(path).map_err(|error| {
                Error::Options(format!("cannot write --json {}: {error}", path.display()))
            })?;
        }
        Ok(Self { json })
    }

    pub fn deliver(&self, summary: &str, results: &impl Serialize) -> Result<(), Error> {
        let json = to_json(results);
        note("");
        if self.json == Some(Path::new(STANDARD_OUTPUT)) {
            note(summary);
            let written = io::stdout().write_all(json.as_bytes());
            return written.map_err(Error::io("write the results"));
        }
        print(summary);
        self.json.map_or(Ok(()), |path| {
            fs::write(path, json).map_err(Error::io(format!("write {}", path.display())))
        })
    }
}

/// Leaves the file as it was.
fn try_writing(path: &Path) -> io::Result<()> {
    let existed = path.symlink_metadata().is_ok();
    OpenOptions::new().append(true).create(true).open(path)?;
    if existed {
        return Ok(());
    }
    fs::remove_file(path)
}
