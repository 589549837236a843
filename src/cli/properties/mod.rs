//! Kafka's `.properties` files, as Java reads them, and which of their lines have been used.
//!
//! A value may be a password, so nothing here shows one.

pub(super) mod store;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::HashMap;

use super::origin::{Mistake, Origin, Source};

const MAX_PROPERTIES: usize = 2000;
const MAX_SHOWN_KEY_BYTES: usize = 200;

pub(super) struct Properties {
    all: Vec<Property>,
    /// Of two lines with one key, the later holds.
    last: HashMap<String, usize>,
    /// The file as a whole.
    pub(super) origin: Origin,
}

pub(super) struct Property {
    /// In lower case.
    pub(super) key: String,
    /// Without spaces around it.
    pub(super) value: String,
    pub(super) origin: Origin,
    is_used: Cell<bool>,
}

impl Properties {
    /// The values of `literal` keys have no escapes and no second line, as in librdkafka's files.
    pub(super) fn parse(source: &Source, literal: &[&str]) -> Result<Self, Mistake> {
        let mut all = Vec::new();
        let mut lines = (1..).zip(source.text.lines().map(str::trim));
        while let Some((number, line)) = lines.next() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let origin = source.line(number);
            if all.len() == MAX_PROPERTIES {
                let cause = format!("the file has more than {MAX_PROPERTIES} properties");
                return Err(origin.mistake(cause, "check that it is the right file"));
            }
            let is_literal = literal.contains(&split(line).0.as_str());
            let mut line = line.to_owned();
            while !is_literal && is_continued(&line) {
                line.pop();
                line.push_str(lines.next().map_or("", |(_, next)| next));
            }
            let (key, value) = split(&line);
            let value = match is_literal {
                true => value.to_owned(),
                false => unescape(value).ok_or_else(|| {
                    let cause = r"\u is not followed by a character's four hexadecimal digits";
                    origin.mistake(cause, r"write a backslash as \\")
                })?,
            };
            all.push(Property {
                key,
                value: value.trim().to_owned(),
                origin,
                is_used: Cell::new(false),
            });
        }
        let places = all.iter().enumerate();
        Ok(Self {
            last: places.map(|(index, it)| (it.key.clone(), index)).collect(),
            all,
            origin: Origin::File(source.path.clone(), None),
        })
    }

    /// The line that gives `key` a value. It counts as used from now on.
    pub(super) fn get(&self, key: &str) -> Option<&Property> {
        let property = self.peek(key)?;
        property.is_used.set(true);
        Some(property)
    }

    /// Like [`get`](Self::get), for a line that is not acted on.
    pub(super) fn peek(&self, key: &str) -> Option<&Property> {
        let property = &self.all[*self.last.get(key)?];
        (!property.value.is_empty()).then_some(property)
    }

    /// The first of `keys` that has a value.
    pub(super) fn first(&self, keys: &[&str]) -> Option<&Property> {
        keys.iter().find_map(|key| self.get(key))
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &Property> {
        self.all.iter().filter(|property| !property.is_used.get())
    }

    /// Whether a later line has the same key.
    pub(super) fn is_replaced(&self, property: &Property) -> bool {
        self.all[self.last[&property.key]].origin != property.origin
    }
}

impl Property {
    pub(super) fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    /// The parts between commas.
    pub(super) fn items(&self) -> impl Iterator<Item = &str> {
        let items = self.value.split(',').map(str::trim);
        items.filter(|item| !item.is_empty())
    }

    /// The key, unless it may be a piece of a secret whose line was broken.
    pub(super) fn name(&self) -> &str {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let is_key = self.key.contains('.') || !self.value.trim_matches('=').is_empty();
        match is_key && self.key.len() <= MAX_SHOWN_KEY_BYTES && self.key.chars().all(is_plain) {
            true => &self.key,
            false => "this line",
        }
    }

    /// `complaint` follows the key.
    pub(super) fn mistake(&self, complaint: &str, remedy: impl Into<String>) -> Mistake {
        let cause = format!("{} {complaint}", self.name());
        self.origin.mistake(cause, remedy)
    }
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// A key ends at `=`, `:` or a space.
fn split(line: &str) -> (String, &str) {
    let end = line.find(|c: char| matches!(c, '=' | ':') || c.is_whitespace());
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest);
    (key.to_ascii_lowercase(), value)
}

/// Through UTF-16, since one character may take two `\u` escapes.
fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next() {
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some('u') => {
                    let mut digit = || characters.next()?.to_digit(16);
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + digit()?))?;
                    units.push(unit as u16);
                    continue;
                }
                other => other.unwrap_or(' '),
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
