//! What is printed of a record: JSON, or a template in the manner of kcat and rpk.

use std::io::{self, Write};
use std::str::FromStr;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::escapes::unescape;
use crate::cli::output::{json_line, printable};
use crate::cli::record_json::{BytesJson, HeaderJson, RecordJson};
use crate::client::ConsumedRecord;

pub(super) const HELP: &str = r"A FORMAT is text with \n, \t, \xNN and these:
  %v, %k, %h    the value, key or headers; %v{hex} or %v{base64} encodes one
  %V, %K        the length of the value or key, or -1 for null
  %t, %p, %o    the topic, partition or offset
  %T, %T{iso}   the time, in milliseconds since 1970 or as a date
  %%            a percent sign
On a terminal, control characters in records are escaped. A pipe or file gets the exact bytes.";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Format {
    Json,
    Template(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Literal(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Millis,
    Date,
    Key(Encoding),
    Value(Encoding),
    Headers(Encoding),
    KeyLength,
    ValueLength,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    Plain,
    Hex,
    Base64,
}

#[derive(Serialize)]
struct Line<'a> {
    topic: &'a str,
    partition: i32,
    #[serde(flatten)]
    record: RecordJson<'a>,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("json") {
            return Ok(Self::Json);
        }
        let mut parts = Vec::new();
        while let Some((literal, rest)) = text.split_once('%') {
            let (field, rest) = rest.split_at(field_length(rest));
            let unknown = || format!("%{field} is not a field; --help lists them");
            parts.push(Part::Literal(unescape(literal)?));
            parts.push(Part::named(field).ok_or_else(unknown)?);
            text = rest;
        }
        parts.push(Part::Literal(unescape(text)?));
        Ok(Self::Template(parts))
    }
}

/// One character, and a word in braces if one follows.
fn field_length(text: &str) -> usize {
    let first = text.chars().next().map_or(0, char::len_utf8);
    let braced = text[first..].strip_prefix('{');
    match braced.and_then(|rest| rest.split_once('}')) {
        Some((word, _)) if word.chars().all(char::is_alphanumeric) => first + word.len() + 2,
        _ => first,
    }
}

impl Part {
    fn named(field: &str) -> Option<Self> {
        let (letter, modifier) = field.split_at_checked(1)?;
        let encoding = match modifier {
            "" => Some(Encoding::Plain),
            "{hex}" => Some(Encoding::Hex),
            "{base64}" => Some(Encoding::Base64),
            _ => None,
        };
        // %s and %S are kcat's, and %d is rpk's.
        Some(match (letter, modifier) {
            ("v" | "s", _) => Self::Value(encoding?),
            ("k", _) => Self::Key(encoding?),
            ("h", _) => Self::Headers(encoding?),
            ("V" | "S", "") => Self::ValueLength,
            ("K", "") => Self::KeyLength,
            ("t", "") => Self::Topic,
            ("p", "") => Self::Partition,
            ("o", "") => Self::Offset,
            ("T" | "d", "") => Self::Millis,
            ("T" | "d", "{iso}") => Self::Date,
            ("%", "") => Self::Literal(b"%".into()),
            _ => return None,
        })
    }

    fn write(&self, record: &ConsumedRecord, escape: bool, out: &mut impl Write) -> io::Result<()> {
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        match self {
            Self::Literal(bytes) => out.write_all(bytes),
            Self::Topic => out.write_all(record.topic().as_bytes()),
            Self::Partition => write!(out, "{}", record.partition()),
            Self::Offset => write!(out, "{}", record.offset()),
            Self::Millis => write!(out, "{}", record.timestamp()),
            Self::Date => match Timestamp::from_millisecond(record.timestamp()) {
                Ok(time) if record.timestamp() >= 0 => write!(out, "{time:.3}"),
                _ => write!(out, "{}", record.timestamp()),
            },
            Self::Key(encoding) => encoding.write(record.key().unwrap_or_default(), escape, out),
            Self::Value(encoding) => {
                encoding.write(record.value().unwrap_or_default(), escape, out)
            }
            Self::KeyLength => write!(out, "{}", length(record.key())),
            Self::ValueLength => write!(out, "{}", length(record.value())),
            Self::Headers(encoding) => record.headers().enumerate().try_for_each(|(index, it)| {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                Encoding::Plain.write(it.name.as_bytes(), escape, out)?;
                it.value.map_or(Ok(()), |value| {
                    out.write_all(b"=")?;
                    encoding.write(value, escape, out)
                })
            }),
        }
    }
}

impl Encoding {
    fn write(self, bytes: &[u8], escape: bool, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Plain if escape => bytes.utf8_chunks().try_for_each(|chunk| {
                let (text, rest) = (printable(chunk.valid()), chunk.invalid().escape_ascii());
                write!(out, "{text}{rest}")
            }),
            Self::Plain => out.write_all(bytes),
            Self::Hex => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
            Self::Base64 => write!(out, "{}", Base64Display::new(bytes, &STANDARD)),
        }
    }
}

impl Format {
    /// With `escape`, no byte of the record can steer a terminal. JSON never can.
    pub(super) fn write(
        &self,
        record: &ConsumedRecord,
        escape: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        match self {
            Self::Template(parts) => parts
                .iter()
                .try_for_each(|it| it.write(record, escape, out)),
            Self::Json => writeln!(out, "{}", json_line(&Line::of(record))),
        }
    }
}

impl<'a> Line<'a> {
    fn of(record: &'a ConsumedRecord) -> Self {
        let headers = record
            .headers()
            .map(|it| HeaderJson::new(it.name, it.value));
        Self {
            topic: record.topic(),
            partition: record.partition(),
            record: RecordJson {
                offset: record.offset(),
                timestamp: record.timestamp(),
                key: record.key().map(BytesJson::new),
                value: record.value().map(BytesJson::new),
                headers: headers.collect(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_a_modifier_only_around_a_word() {
        let literal = |text: &str| Part::Literal(text.into());
        let expected = vec![
            literal(""),
            Part::Key(Encoding::Hex),
            literal("\t"),
            Part::Value(Encoding::Plain),
            literal("{\"a\"}"),
        ];
        assert_eq!(
            r#"%k{hex}\t%v{"a"}"#.parse(),
            Ok(Format::Template(expected))
        );
    }

    #[test]
    fn an_unknown_field_or_escape_is_refused() {
        for text in ["%", "%z", "%é", "%v{hexx}", "%o{hex}", r"%v\"] {
            assert!(text.parse::<Format>().is_err(), "{text}");
        }
    }

    #[test]
    fn on_a_terminal_no_byte_of_a_record_is_a_control_character() {
        let mut shown = Vec::new();
        let bytes = ["é\n\x1b[2J\u{9b}\u{202e}".as_bytes(), b"\xff"].concat();
        Encoding::Plain.write(&bytes, true, &mut shown).unwrap();
        assert_eq!(shown, r"é\n\u{1b}[2J\u{9b}\u{202e}\xff".as_bytes());
    }
}
