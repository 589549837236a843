//! Kafka's server.properties, translated into flags and settings.
//!
//! Every line ends in one of three ways: it takes effect, it is reported as not applying, or it
//! stops the start. A line that guards something never ends in the second way, unless the node is
//! at least as strict without it.

mod access;
mod leftovers;
mod listeners;
mod peers;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;

use self::listeners::Listeners;
use super::reading::Reading;
use crate::cli::origin::{Mistake, Source};
use crate::cli::properties::{Properties, Property};
use crate::metadata::quoted;

struct Translation<'a> {
    lines: &'a Properties,
    reading: &'a mut Reading,
}

pub(super) fn read(source: &Source, reading: &mut Reading) {
    let lines = match Properties::parse(source, &[]) {
        Ok(lines) => lines,
        Err(mistake) => return reading.refuse(mistake),
    };
    let listeners = match Listeners::parse(&lines) {
        Ok(listeners) => listeners,
        Err(mistake) => return reading.refuse(mistake),
    };
    let lines = &lines;
    let mut translation = Translation { lines, reading };
    translation.identity();
    translation.data_directories();
    let peer_listeners = translation.peers(&listeners);
    let tls = translation.tls(&listeners.clients, &peer_listeners);
    translation.client_listeners(&listeners, &tls);
    translation.access(&listeners, &tls);
    translation.leftovers(&listeners, &tls);
}

impl<'a> Translation<'a> {
    fn identity(&mut self) {
        for key in ["node.id", "broker.id"] {
            // With -1 Kafka chooses the id, as a node here does without one.
            if let Some(id) = self.lines.get(key).filter(|id| !id.is("-1")) {
                self.flag("node-id", &[&id.value], id);
            }
        }
        if let Some(rack) = self.lines.get("broker.rack") {
            self.flag("rack", &[&rack.value], rack);
        }
    }

    fn data_directories(&mut self) {
        let Some(line) = self.lines.first(&["log.dirs", "log.dir"]) else {
            return;
        };
        let directories: Vec<_> = line.items().collect();
        let is_kafkas = |directory: &&&str| Path::new(directory).join("meta.properties").exists();
        match directories.iter().find(is_kafkas) {
            Some(directory) if !self.reading.has("data-dir") => self.refuse(line.mistake(
                &format!("names {}, which holds Kafka's own data", quoted(directory)),
                "give --data-dir a new directory; Ringwake does not read Kafka's files",
            )),
            _ => self.flag("data-dir", &directories, line),
        }
    }

    fn flag(&mut self, name: &str, values: &[impl AsRef<str>], line: &Property) {
        match values.iter().any(|value| value.as_ref().contains("${")) && !self.reading.has(name) {
            true => self.refuse(line.mistake(
                "has a ${placeholder}, and there are no config providers",
                format!("write the value itself, or give --{name}"),
            )),
            false => self.reading.flag(name, values, &line.origin),
        }
    }

    fn pass_over(&mut self, line: &Property, reason: &str) {
        let text = format!("{} does not apply: {reason}", line.name());
        self.reading.note(&line.origin, text);
    }

    fn refuse(&mut self, mistake: Mistake) {
        self.reading.refuse(mistake);
    }

    /// The one value that several listeners have for something that a node has only once.
    fn shared(&mut self, lines: &[&'a Property]) -> Option<&'a Property> {
        let first = *lines.first()?;
        if let Some(other) = lines.iter().find(|other| other.value != first.value) {
            let complaint = format!("differs from {} in {}", first.name(), first.origin);
            self.refuse(other.mistake(&complaint, "all listeners share one; give them the same"));
        }
        Some(first)
    }
}
