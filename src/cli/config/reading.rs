//! Collects values, strongest source first. It checks each, and passes over those that are beaten.

use std::ffi::OsString;
use std::fmt;

use clap::{ArgAction, ValueEnum};

use super::catalog::Catalog;
use super::environment::parse_switch;
use super::{ConfigError, Configuration};
use crate::cli::logging::LogFormat;
use crate::cli::origin::{Mistake, Origin, flaw};
use crate::metadata::quoted;
use crate::metadata::settings::Level;

const MAX_VALUES: usize = 1024;
const MAX_COMPARED_CHARACTERS: usize = 64;
const SEE_SETTINGS: &str = "docs/configuration.md lists every setting";

#[derive(Clone)]
pub(super) struct Entry {
    /// A flag's long name, or a setting's.
    pub(super) name: String,
    pub(super) value: Value,
    pub(super) origin: Origin,
}

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Switch(bool),
    Flag(Vec<OsString>),
    Setting(String),
}

/// Something that was given and has no effect, or not the one that it has in Kafka.
pub(super) struct Note {
    origin: Origin,
    text: String,
}

pub(super) struct Reading {
    pub(super) catalog: Catalog,
    entries: Vec<Entry>,
    notes: Vec<Note>,
    mistakes: Vec<Mistake>,
}

impl Entry {
    pub(super) fn new(name: &str, value: Value, origin: &Origin) -> Self {
        Self {
            name: name.to_owned(),
            value,
            origin: origin.clone(),
        }
    }

    pub(super) fn arguments(&self) -> Vec<OsString> {
        let name = &self.name;
        match &self.value {
            Value::Switch(false) => Vec::new(),
            Value::Switch(true) => vec![format!("--{name}").into()],
            Value::Setting(value) => vec![format!("--set={name}={value}").into()],
            Value::Flag(values) => {
                let flag = OsString::from(format!("--{name}="));
                let joined = |value| OsString::from_iter([&flag, value].map(OsString::as_os_str));
                values.iter().map(joined).collect()
            }
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.origin, self.text)
    }
}

impl Reading {
    pub(super) fn new(typed: Vec<Entry>) -> Self {
        Self {
            catalog: Catalog::new(),
            entries: typed,
            notes: Vec::new(),
            mistakes: Vec::new(),
        }
    }

    /// Whether a flag is on, or a flag or setting has a value, from any source so far.
    pub(super) fn has(&self, name: &str) -> bool {
        (self.entries.iter()).any(|it| it.name == name && it.value != Value::Switch(false))
    }

    /// It is known even if other values are wrong.
    pub(super) fn log_format(&self) -> LogFormat {
        let given = self.entries.iter().find_map(|entry| match &entry.value {
            Value::Flag(values) if entry.name == "log-format" => values.first()?.to_str(),
            _ => None,
        });
        let format = given.and_then(|name| LogFormat::from_str(name, true).ok());
        format.unwrap_or(LogFormat::Text)
    }

    /// `name` is in the catalog.
    pub(super) fn flag(&mut self, name: &str, values: &[impl AsRef<str>], origin: &Origin) {
        let values: Vec<_> = values.iter().map(|value| value.as_ref().trim()).collect();
        if values.len() > MAX_VALUES {
            let cause = format!("{name} has {} values", values.len());
            return self.refuse(origin.mistake(cause, format!("give it up to {MAX_VALUES}")));
        }
        if name == "set" {
            return values.iter().for_each(|it| self.assignment(it, origin));
        }
        if !self.is_beaten(name, origin) {
            let value = self.check_flag(name, &values, origin);
            self.add(name, value, origin);
        }
    }

    pub(super) fn setting(&mut self, name: &str, value: &str, origin: &Origin) {
        if !self.is_beaten(name, origin) {
            let checked = match Level::Node.check(name, value) {
                Ok(_) => Ok(Value::Setting(value.trim().to_owned())),
                Err(error) => Err(origin.mistake(error.to_string(), SEE_SETTINGS)),
            };
            self.add(name, checked, origin);
        }
    }

    pub(super) fn note(&mut self, origin: &Origin, text: impl Into<String>) {
        let (origin, text) = (origin.clone(), text.into());
        self.notes.push(Note { origin, text });
    }

    pub(super) fn refuse(&mut self, mistake: Mistake) {
        self.mistakes.push(mistake);
    }

    pub(super) fn finish(mut self) -> Result<Configuration, ConfigError> {
        if !self.mistakes.is_empty() {
            self.mistakes.sort_by_key(|mistake| mistake.origin.clone());
            self.mistakes.dedup_by_key(|mistake| mistake.to_string());
            return Err(ConfigError::Mistakes(self.mistakes));
        }
        self.notes.sort_by_key(|note| note.origin.clone());
        let Self { entries, notes, .. } = self;
        Ok(Configuration { entries, notes })
    }

    fn assignment(&mut self, text: &str, origin: &Origin) {
        match text.split_once('=') {
            Some((name, value)) => self.setting(&name.trim().to_ascii_lowercase(), value, origin),
            None => self.refuse(origin.mistake(
                format!("set cannot be {}", quoted(text)),
                "expected NAME=VALUE, such as num.partitions=12",
            )),
        }
    }

    /// Under any of its names: a flag's `log.retention.hours` beats a file's `log.retention.ms`.
    fn is_beaten(&self, name: &str, origin: &Origin) -> bool {
        let names: Vec<_> = match Level::Node.find(name) {
            Ok(setting) => setting.broker_names().map(|it| it.name).collect(),
            Err(_) => vec![name],
        };
        (self.entries.iter()).any(|it| it.origin.beats(origin) && names.contains(&&*it.name))
    }

    fn check_flag(&self, name: &str, values: &[&str], origin: &Origin) -> Result<Value, Mistake> {
        let flag = self.catalog.find(name).expect("it is in the catalog");
        let wrong = |value: &str, remedy: String| {
            origin.mistake(format!("{name} cannot be {}", quoted(value)), remedy)
        };
        if !matches!(flag.get_action(), ArgAction::Append) && values.len() != 1 {
            return Err(origin.mistake(format!("{name} is a list"), "give it one value"));
        }
        if !flag.get_action().takes_values() {
            let is_on = parse_switch(values[0]).map_err(|it| wrong(values[0], it.to_owned()))?;
            return Ok(Value::Switch(is_on));
        }
        for value in values {
            if let Some(flaw) = flaw(value).or(value.is_empty().then_some("is empty")) {
                return Err(wrong(value, format!("the value {flaw}")));
            }
            (self.catalog.check(name, value)).map_err(|remedy| wrong(value, remedy))?;
        }
        Ok(Value::Flag(values.iter().map(OsString::from).collect()))
    }

    fn add(&mut self, name: &str, value: Result<Value, Mistake>, origin: &Origin) {
        let earlier = self.entries.iter().find(|entry| entry.name == name);
        match (value, earlier) {
            (Err(mistake), _) => self.refuse(mistake),
            (Ok(value), None) => self.entries.push(Entry::new(name, value, origin)),
            (Ok(value), Some(earlier)) if earlier.value == value => {}
            (Ok(_), Some(earlier)) => self.refuse(origin.mistake(
                format!("{name} has another value in {}", earlier.origin),
                "keep one of them",
            )),
        }
    }
}

/// The candidate that is spelled most like `name`, and how many edits away it is.
pub(super) fn nearest<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> (usize, &'a str) {
    let start: String = name.chars().take(MAX_COMPARED_CHARACTERS).collect();
    let distances = candidates.map(|it| (strsim::osa_distance(&start, it), it));
    distances.min().expect("there are candidates")
}
