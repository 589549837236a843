//! A configuration as the TOML file that would give it, which is what `--check` prints.

use std::fmt;

use super::Configuration;
use super::reading::{Entry, Value};
use crate::cli::output::printable;

/// Origins line up at this column, unless a value reaches past it.
const ORIGIN_COLUMN: usize = 48;

impl fmt::Display for Configuration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_setting = |entry: &&Entry| matches!(entry.value, Value::Setting(_));
        // Of two values of --set for one name, the later holds.
        let holds = |(index, entry): &(usize, &Entry)| {
            (self.entries[index + 1..].iter()).all(|later| later.name != entry.name)
        };
        let entries = self.entries.iter().enumerate().filter(holds);
        let (settings, flags): (Vec<_>, Vec<_>) = entries.map(|it| it.1).partition(is_setting);

        let mut parts: Vec<Vec<String>> = vec![flags.into_iter().map(line).collect()];
        if !settings.is_empty() {
            let lines = settings.into_iter().map(line);
            parts.push(["[settings]".to_owned()].into_iter().chain(lines).collect());
        }
        let notes = self.notes.iter().map(|note| format!("# {note}"));
        parts.push(notes.map(|note| printable(&note)).collect());
        let parts = parts.iter().filter(|lines| !lines.is_empty());
        let parts: Vec<_> = parts.map(|lines| lines.join("\n")).collect();
        match parts.is_empty() {
            true => formatter.write_str("# Everything has its default."),
            false => formatter.write_str(&parts.join("\n\n")),
        }
    }
}

fn line(entry: &Entry) -> String {
    let name = &entry.name;
    let assignment = match &entry.value {
        Value::Switch(is_on) => format!("{name} = {is_on}"),
        Value::Setting(value) => format!("\"{name}\" = {}", literal(value)),
        Value::Flag(values) => {
            let values = values.iter().map(|value| literal(&value.to_string_lossy()));
            match &values.collect::<Vec<_>>()[..] {
                [value] => format!("{name} = {value}"),
                values => format!("{name} = [{}]", values.join(", ")),
            }
        }
    };
    format!("{assignment:<ORIGIN_COLUMN$}  # {}", entry.origin)
}

fn literal(value: &str) -> String {
    let is_number = value.parse::<i64>().is_ok_and(|it| it.to_string() == value);
    match is_number || matches!(value, "true" | "false") {
        true => value.to_owned(),
        // With no control character in it, a JSON string is a TOML one.
        false => serde_json::Value::from(value).to_string(),
    }
}
