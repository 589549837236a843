//! What can go wrong with stored data, always with the file it concerns.

use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StorageError {
    /// `action` is a verb, as in "cannot *sync* that file".
    #[error("cannot {action} {}: {source}", Printable(path))]
    Io {
        action: &'static str,
        path: PathBuf,
        source: Arc<io::Error>,
    },
    /// Data that was once durable is damaged or missing.
    #[error("{} is corrupt: {detail}", Printable(path))]
    Corrupt { path: PathBuf, detail: String },
    #[error(
        "{} has format version {found}, and this ringwake reads up to {known}",
        Printable(path)
    )]
    NewerFormat {
        path: PathBuf,
        found: u32,
        known: u32,
    },
}

impl StorageError {
    /// For `map_err`. The path is copied only if there is an error.
    pub fn io(action: &'static str, path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.as_ref().to_owned(),
            source: Arc::new(source),
        }
    }

    pub fn corrupt(path: impl AsRef<Path>, detail: impl Into<String>) -> Self {
        Self::Corrupt {
            path: path.as_ref().to_owned(),
            detail: detail.into(),
        }
    }

    /// Refuses a file whose format is newer than the latest that is `known`.
    pub(super) fn check_version(path: &Path, found: u32, known: u32) -> Result<(), Self> {
        if found > known {
            let path = path.to_owned();
            return Err(Self::NewerFormat { path, found, known });
        }
        Ok(())
    }

    /// Whether the file system, or this user's quota on it, has no room left.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }

    /// Whether the process, or the system, has no file handle left.
    pub fn is_out_of_files(&self) -> bool {
        matches!(self, Self::Io { source, .. } if matches!(source.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)))
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }

    /// What an operator can do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            _ if self.is_disk_full() => "free some space on that file system",
            _ if self.is_out_of_files() => "raise the limit on open files (ulimit -n)",
            Self::Io { .. } => "check the drive and the directory's permissions",
            Self::NewerFormat { .. } => "run the release that wrote it, or a later one",
            Self::Corrupt { .. } => {
                "restore the data directory from a backup, or start afresh with another --data-dir"
            }
        }
    }
}

/// Shows a path with its control characters escaped.
pub struct Printable<'a>(pub &'a Path);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string_lossy().chars().try_for_each(|character| {
            if character.is_control() {
                character.escape_default().fmt(formatter)
            } else {
                formatter.write_char(character)
            }
        })
    }
}
