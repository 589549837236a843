//! The values that settings had before `tune` first changed them.
//!
//! They hold for one boot. A restart resets the settings, and may renumber disks and interrupts.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::error::HostError;
use crate::host::{Knob, Profile, Root};

/// Not under /var/lib/ringwake: the broker's user must not choose what root writes.
const FILE: &str = "/var/lib/ringwake-tune/originals.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    boot: String,
    values: Vec<Original>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Original {
    pub(super) setting: String,
    pub(super) subject: String,
    pub(super) file: PathBuf,
    pub(super) value: String,
}

/// While it lives, no other `tune` changes the host.
pub(super) struct Originals {
    path: PathBuf,
    /// Locked.
    directory: File,
    boot: String,
    /// In the order in which they were changed.
    pub(super) values: Vec<Original>,
}

impl Originals {
    pub(super) fn open(root: &Root) -> Result<Self, HostError> {
        let path = root.locate(FILE);
        let failed = |source| HostError::Originals {
            path: root.locate(FILE),
            source,
        };
        let directory = open_directory(root).map_err(failed)?;
        directory.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => HostError::Busy,
            TryLockError::Error(source) => failed(source),
        })?;
        let boot = root.read("/proc/sys/kernel/random/boot_id");
        let boot = boot.unwrap_or_default();
        let values = match fs::read(&path) {
            Ok(bytes) => decode(&bytes, &boot).map_err(|fault| HostError::DamagedOriginals {
                path: path.clone(),
                fault,
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => return Err(failed(error)),
        };
        Ok(Self {
            path,
            directory,
            boot,
            values,
        })
    }

    /// Keeps what `change` will overwrite, unless that setting has been changed before.
    pub(super) fn remember(&mut self, change: &Change, root: &Root) {
        let twin = Knob::twin_of(&change.file);
        let is_same = |it: &Original| it.file == change.file || Some(&*it.file) == twin;
        if self.values.iter().any(is_same) {
            return;
        }
        // The 0 only says that the twin is in force, and writing it back would not restore that.
        let twin = twin.filter(|_| change.from == "0");
        let in_force = twin.and_then(|file| Some((file.to_owned(), Knob::read(root, file)?)));
        let in_force = in_force.filter(|(_, value)| value != "0");
        let (file, value) = in_force.unwrap_or_else(|| (change.file.clone(), change.from.clone()));
        self.values.push(Original {
            setting: change.setting.clone(),
            subject: match file == change.file {
                true => change.subject.clone(),
                false => file.display().to_string(),
            },
            file,
            value,
        });
    }

    /// Replaces the file at once and durably, or removes it if there are no values.
    pub(super) fn save(&self) -> Result<(), HostError> {
        self.write().map_err(|source| HostError::Originals {
            path: self.path.clone(),
            source,
        })
    }

    fn write(&self) -> io::Result<()> {
        if self.values.is_empty() {
            remove_if_present(&self.path)?;
        } else {
            let stored = Stored {
                version: VERSION,
                boot: self.boot.clone(),
                values: self.values.clone(),
            };
            let draft = self.path.with_extension("new");
            remove_if_present(&draft)?;
            let mut file = File::create_new(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(&stored)?)?;
            file.sync_all()?;
            fs::rename(draft, &self.path)?;
        }
        self.directory.sync_all()
    }
}

fn open_directory(root: &Root) -> io::Result<File> {
    let directory = Path::new(FILE).parent().expect("it is in a directory");
    let directory = root.locate_for_writing(directory)?;
    fs::create_dir_all(&directory)?;
    File::open(directory.join(".."))?.sync_all()?;
    File::open(directory)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn decode(bytes: &[u8], boot: &str) -> Result<Vec<Original>, String> {
    let stored: Stored = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    if stored.version != VERSION {
        return Err(format!("they have format version {}", stored.version));
    }
    if let Some(stray) = (stored.values.iter()).find(|it| !Profile::may_change(&it.file)) {
        return Err(format!("{} is no kernel setting", stray.file.display()));
    }
    Ok(match stored.boot == boot {
        true => stored.values,
        false => Vec::new(),
    })
}
