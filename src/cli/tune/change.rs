//! A change to one setting: making it, and showing it.

use std::io;
use std::path::PathBuf;

use serde::Serialize;

use crate::cli::table::Column::Left;
use crate::cli::table::Table;
use crate::host::{Knob, Root, Step};

#[derive(Serialize)]
pub(super) struct Change {
    pub(super) setting: String,
    pub(super) subject: String,
    pub(super) file: PathBuf,
    pub(super) from: String,
    pub(super) to: String,
    /// Why it could not be made.
    pub(super) error: Option<String>,
}

impl Change {
    pub(super) fn all_of(steps: &[Step]) -> Vec<Self> {
        let changes = steps.iter().flat_map(|step| {
            step.changes().map(|knob| Self {
                setting: step.name.clone(),
                subject: knob.subject.clone(),
                file: knob.file.clone(),
                from: knob.now.clone(),
                to: knob.wanted.clone(),
                error: None,
            })
        });
        changes.collect()
    }

    pub(super) fn make(&mut self, root: &Root) {
        self.error = self.write(root).err().map(|error| error.to_string());
    }

    fn write(&self, root: &Root) -> io::Result<()> {
        root.write(&self.file, &self.to)?;
        // The kernel may take a value and keep another.
        match Knob::read(root, &self.file) {
            Some(kept) if kept != self.to => Err(io::Error::other(format!("it became {kept}"))),
            _ => Ok(()),
        }
    }
}

/// Like changes share a row, or a large host would have hundreds.
pub(super) fn table<'a>(changes: impl Iterator<Item = &'a Change>) -> Table<4> {
    let changes: Vec<_> = changes.collect();
    let mut table = Table::new([Left("SETTING"), Left("OF"), Left("FROM"), Left("TO")]);
    let is_alike =
        |a: &&Change, b: &&Change| (&a.setting, &a.from, &a.to) == (&b.setting, &b.from, &b.to);
    for alike in changes.chunk_by(is_alike) {
        let first = alike[0];
        let subjects = match alike {
            [_] => first.subject.clone(),
            [_, second] => format!("{}, {}", first.subject, second.subject),
            _ => format!("{} and {} more", first.subject, alike.len() - 1),
        };
        table.push([&first.setting, &subjects, &first.from, &first.to]);
    }
    table
}
