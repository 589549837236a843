//! What clap knows of the flags of `ringwake start`.

use std::error::Error;
use std::ffi::OsString;

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, Id};

use super::reading::{Entry, Value};
use crate::cli::origin::Origin;
use crate::cli::start::Flags;

pub(super) struct Catalog(Command);

/// The flags on the command line, as they were typed.
pub(super) struct Typed {
    pub(super) entries: Vec<Entry>,
}

impl Catalog {
    pub(super) fn new() -> Self {
        Self(Typed::augment_args(bare_command()))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.get_arguments().filter_map(Arg::get_long)
    }

    pub(super) fn find(&self, name: &str) -> Option<&Arg> {
        (self.0.get_arguments()).find(|flag| flag.get_long() == Some(name))
    }

    /// Says what the flag expects, if not `value`.
    pub(super) fn check(&self, name: &str, value: &str) -> Result<(), String> {
        let argument = format!("--{name}={value}");
        let Err(error) = self.0.clone().try_get_matches_from([argument]) else {
            return Ok(());
        };
        let choices = self.find(name).map(Arg::get_possible_values);
        let choices: Vec<_> = choices.iter().flatten().map(|it| it.get_name()).collect();
        Err(match error.source() {
            Some(cause) => cause.to_string(),
            None if choices.is_empty() => "see `ringwake start --help`".to_owned(),
            None => format!("expected {}", choices.join(" or ")),
        })
    }
}

/// Reads the whole configuration, with the rules between flags in force.
pub(super) fn parse(arguments: Vec<OsString>) -> Result<Flags, String> {
    let command = Flags::augment_args(bare_command()).mut_args(in_any_case);
    let matches = command.try_get_matches_from(arguments);
    let flags = matches.and_then(|matches| Flags::from_arg_matches(&matches));
    flags.map_err(|error| {
        let text = error.render().to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        let words: Vec<_> = cause.split_whitespace().skip(1).collect();
        words.join(" ")
    })
}

fn bare_command() -> Command {
    Command::new("start").no_binary_name(true)
}

fn in_any_case(flag: Arg) -> Arg {
    let takes_values = flag.get_action().takes_values();
    flag.ignore_case(takes_values)
}

impl Args for Typed {
    /// What a flag requires may be in the file.
    fn augment_args(command: Command) -> Command {
        let alone = |flag: Arg| in_any_case(flag).requires(Resettable::<Id>::Reset);
        Flags::augment_args(command).mut_args(alone)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut entries = Vec::new();
        for flag in Catalog::new().0.get_arguments() {
            let id = flag.get_id().as_str();
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let mut push = |name: &str, value| {
                entries.push(Entry::new(name, value, &Origin::CommandLine));
            };
            let values = matches.get_raw(id).into_iter().flatten();
            match flag.get_long().expect("every flag has a long name") {
                "set" => {
                    let settings = matches.get_many::<(String, String)>(id);
                    for (name, value) in settings.into_iter().flatten() {
                        push(&name.to_ascii_lowercase(), Value::Setting(value.clone()));
                    }
                }
                name if !flag.get_action().takes_values() => push(name, Value::Switch(true)),
                name => push(name, Value::Flag(values.map(OsString::from).collect())),
            }
        }
        Ok(Self { entries })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
