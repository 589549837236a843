//! `RINGWAKE_*` variables: `--data-dir` is `RINGWAKE_DATA_DIR`, and the setting `num.partitions` is
//! `RINGWAKE_NUM_PARTITIONS`. An empty one counts as unset.

use std::env;
use std::process::Command;

use clap::{Arg, ArgAction, ValueHint};

use super::reading::{Reading, nearest};
use crate::cli::origin::Origin;
use crate::cli::{connection, dev_cluster};
use crate::metadata::settings::Level;

const PREFIX: &str = "RINGWAKE_";

pub(in crate::cli) fn name_of(flag: &str) -> String {
    format!("{PREFIX}{}", flag.replace(['-', '.'], "_")).to_ascii_uppercase()
}

/// The value of a flag's variable.
pub fn variable(flag: &str) -> Option<String> {
    let wanted = name_of(flag);
    (variables().into_iter()).find_map(|(name, value)| (name == wanted).then_some(value))
}

/// Names in upper case, and values without the spaces and line ends that env files leave.
/// Spaces are part of a password.
pub(super) fn variables() -> Vec<(String, String)> {
    let tidy = env::vars_os().map(|(name, value)| {
        let (name, value) = (tidy_name(&name.to_string_lossy()), value.to_string_lossy());
        let value = match name.ends_with("_PASSWORD") {
            true => value.trim_end_matches(['\r', '\n']),
            false => value.trim(),
        };
        (name, value.to_owned())
    });
    tidy.filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty())
        .collect()
}

fn tidy_name(name: &str) -> String {
    let name = name.trim_start_matches('\u{feff}');
    name.trim().to_ascii_uppercase()
}

/// For a node that gets its whole configuration as flags.
pub fn withhold_variables(command: &mut Command) {
    for (name, _) in env::vars_os() {
        if tidy_name(&name.to_string_lossy()).starts_with(PREFIX) {
            command.env_remove(name);
        }
    }
}

pub(in crate::cli) fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub(super) fn read(variables: Vec<(String, String)>, reading: &mut Reading) {
    for (name, value) in variables {
        let words = name[PREFIX.len()..].to_ascii_lowercase();
        let (flag, setting) = (words.replace('_', "-"), words.replace('_', "."));
        let origin = Origin::Variable(name.clone());
        if let Some(found) = reading.catalog.find(&flag) {
            let values = split(found, &value);
            reading.flag(&flag, &values, &origin);
        } else if Level::Node.find(&setting).is_ok() {
            reading.setting(&setting, &value, &origin);
        } else if !has_another_reader(&name, &flag) {
            let known = reading
                .catalog
                .names()
                .chain(Level::Node.names().map(|it| it as &str));
            let known: Vec<_> = known.map(name_of).collect();
            let (_, nearest) = nearest(&name, known.iter().map(String::as_str));
            let text = format!("no flag or setting has this name; the nearest is {nearest}");
            reading.note(&origin, text);
        }
    }
}

/// At semicolons, since listeners and certificates' subjects hold commas. Paths hold none.
fn split<'a>(flag: &Arg, value: &'a str) -> Vec<&'a str> {
    let separators: &[char] = match (flag.get_action(), flag.get_value_hint()) {
        (ArgAction::Append, ValueHint::AnyPath) => &[';', ','],
        (ArgAction::Append, _) => &[';'],
        _ => &[],
    };
    let values = value.split(separators);
    values.filter(|value| !value.trim().is_empty()).collect()
}

fn has_another_reader(name: &str, flag: &str) -> bool {
    // Kubernetes sets these for a service whose name starts with ringwake.
    let is_service_link = name.contains("_PORT") || name.ends_with("_SERVICE_HOST");
    is_service_link
        || flag == "config"
        || name == dev_cluster::PARENT_VARIABLE
        || connection::has_variable(flag)
}
