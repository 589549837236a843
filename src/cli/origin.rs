//! Where a value was given, so that a mistake in it can be named with its line.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::storage::Printable;

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    CommandLine,
    Variable(String),
    /// Lines count from 1.
    File(Arc<Path>, Option<usize>),
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {cause}\n  {remedy}")]
pub(super) struct Mistake {
    pub(super) origin: Origin,
    cause: String,
    remedy: String,
}

/// The text of a configuration file.
pub(super) struct Source {
    pub(super) path: Arc<Path>,
    pub(super) text: String,
}

impl Origin {
    /// Flags beat variables, which beat the file.
    pub(super) fn beats(&self, other: &Self) -> bool {
        let rank = |origin: &Self| match origin {
            Self::CommandLine => 2,
            Self::Variable(_) => 1,
            Self::File(..) => 0,
        };
        rank(self) > rank(other)
    }

    pub(super) fn mistake(&self, cause: impl Into<String>, remedy: impl Into<String>) -> Mistake {
        Mistake {
            origin: self.clone(),
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => formatter.write_str("the command line"),
            Self::Variable(name) => write!(formatter, "${}", name.escape_debug()),
            Self::File(path, None) => write!(formatter, "{}", Printable(path)),
            Self::File(path, Some(line)) => write!(formatter, "{}, line {line}", Printable(path)),
        }
    }
}

impl Source {
    /// What is not UTF-8 becomes U+FFFD, which is harmless in a comment and refused in a value.
    pub(super) fn read(path: &Path) -> Result<Self, Mistake> {
        let origin = Origin::File(path.into(), None);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                let remedy = "check the path, and that this user may read it";
                origin.mistake(format!("cannot read it: {error}"), remedy)
            })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(origin.mistake("it is larger than 1MiB", "check that it is the right file"));
        }
        if bytes.contains(&0) {
            return Err(origin.mistake("it is binary or UTF-16", "save it as UTF-8 text"));
        }
        Ok(Self::new(path, &String::from_utf8_lossy(&bytes)))
    }

    pub(super) fn new(path: &Path, text: &str) -> Self {
        // Files that were joined have a byte-order mark in the middle too.
        let text = text.replace('\u{feff}', "").replace("\r\n", "\n");
        Self {
            path: path.into(),
            text: text.replace('\r', "\n"),
        }
    }

    pub(super) fn line(&self, number: usize) -> Origin {
        Origin::File(self.path.clone(), Some(number))
    }
}

/// What no value may hold, in words.
pub(super) fn flaw(value: &str) -> Option<&'static str> {
    if value.contains(char::REPLACEMENT_CHARACTER) {
        return Some("is not UTF-8");
    }
    (value.contains(char::is_control)).then_some("has a control character")
}
