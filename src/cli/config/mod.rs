//! Gathers the flags of `ringwake start` from the command line, variables and a file.
//!
//! Keys and variables come from clap's description of the flags, and their values go through the
//! flags' own parsers. So a new flag has a key and a variable without a line here.

mod catalog;
pub(super) mod environment;
mod kafka;
mod listing;
mod reading;
#[cfg(test)]
mod tests;
mod toml_file;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;
use tracing::level_filters::LevelFilter;

use self::catalog::Typed;
use self::reading::{Entry, Note, Reading};
use super::failure::Failure;
use super::origin::{Mistake, Origin, Source};
use super::start::Flags;

const MAX_SHOWN_MISTAKES: usize = 20;

#[derive(Args)]
pub(super) struct StartArguments {
    /// A TOML file whose keys are these flags, or Kafka's server.properties. Flags beat variables
    /// such as RINGWAKE_DATA_DIR, which beat the file
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Check the configuration and print it as TOML, without starting
    #[arg(long)]
    pub(super) check: bool,

    #[command(flatten)]
    typed: Typed,
}

/// Every value that holds, with where it was given.
pub(super) struct Configuration {
    entries: Vec<Entry>,
    notes: Vec<Note>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConfigError {
    Mistakes(Vec<Mistake>),
    /// Values that are right by themselves, in clap's words.
    Together(String),
}

impl StartArguments {
    pub(super) fn gather(&self) -> Result<Configuration, ConfigError> {
        self.reading().finish()
    }

    /// A refusal is in the log's format, if that much of the configuration can be read.
    pub(super) fn gather_for_node(&self) -> Result<(Configuration, Flags), Failure> {
        let reading = self.reading();
        let log = reading.log_format();
        let refuse = |failure| match self.check {
            true => failure,
            false => {
                log.start(LevelFilter::ERROR);
                log.conclude(failure)
            }
        };
        let configuration = reading.finish().map_err(|error| refuse(error.into()))?;
        match configuration.flags() {
            Ok(flags) => Ok((configuration, flags)),
            Err(error) => Err(refuse(configuration.locate(error.into()))),
        }
    }

    fn reading(&self) -> Reading {
        let path = self.config.clone();
        let path = path.or_else(|| environment::variable("config").map(PathBuf::from));
        let file = path.as_deref().map(Source::read);
        read(&self.typed, environment::variables(), file)
    }
}

fn read(
    typed: &Typed,
    variables: Vec<(String, String)>,
    file: Option<Result<Source, Mistake>>,
) -> Reading {
    let mut reading = Reading::new(typed.entries.clone());
    environment::read(variables, &mut reading);
    match file {
        Some(Ok(file)) if is_kafkas(&file.path) => kafka::read(&file, &mut reading),
        Some(Ok(file)) => toml_file::read(file, &mut reading),
        Some(Err(mistake)) => reading.refuse(mistake),
        None => {}
    }
    reading
}

impl Configuration {
    pub(super) fn flags(&self) -> Result<Flags, ConfigError> {
        catalog::parse(self.arguments(&[])).map_err(ConfigError::Together)
    }

    /// All of it as a command line, but for the flags in `left_out`.
    pub(super) fn arguments(&self, left_out: &[&str]) -> Vec<OsString> {
        let is_kept = |entry: &&Entry| !left_out.contains(&entry.name.as_str());
        let kept = self.entries.iter().filter(is_kept);
        kept.flat_map(Entry::arguments).collect()
    }

    /// Logs what was given and has no effect.
    pub(super) fn report(&self) {
        self.notes.iter().for_each(|note| tracing::warn!("{note}"));
    }

    /// Failures speak of flags. This adds where those were given, if not on the command line.
    pub(super) fn locate(&self, failure: Failure) -> Failure {
        let message = failure.to_string();
        let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let named: Vec<_> = words.filter_map(|word| word.strip_prefix("--")).collect();
        let entries = self.entries.iter().filter(|entry| {
            entry.origin != Origin::CommandLine && named.contains(&entry.name.as_str())
        });
        let places = entries.map(|it| format!("\n  --{} comes from {}", it.name, it.origin));
        Failure::Located {
            places: places.collect(),
            failure: Box::new(failure),
        }
    }
}

/// By name, since a file that is read as the wrong kind would be half understood.
fn is_kafkas(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    name.contains(".properties") && !name.ends_with(".toml")
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mistakes = match self {
            Self::Together(cause) => return write!(formatter, "{cause}\n  correct either of them"),
            Self::Mistakes(mistakes) => mistakes,
        };
        let shown = mistakes.iter().take(MAX_SHOWN_MISTAKES);
        let shown: Vec<_> = shown.map(Mistake::to_string).collect();
        formatter.write_str(&shown.join("\nerror: "))?;
        match mistakes.len() - shown.len() {
            0 => Ok(()),
            more => write!(formatter, "\nand {more} more"),
        }
    }
}
