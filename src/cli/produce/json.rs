//! Reads a line of JSON as a record: what [`record_json`](crate::cli::record_json) writes, and the
//! shorter forms that people do.
//!
//! An unknown field is refused, and so is a line with no value. Otherwise a misspelt name, or a
//! file of other JSON, would be written as tombstones.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::input::{Entry, Header};
use crate::cli::output::printable;
use crate::protocol::batch::NO_TIMESTAMP;

const MAX_CAUSE_CHARACTERS: usize = 200;
const ONE_A_LINE: &str =
    "give one JSON object on each line, as `jq -c .` does, or `jq -c '.[]'` for an array";
const SHAPE: &str =
    r#"give lines like {"key":"k","value":"v"}, or leave --json out to write each line as a value"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    #[serde(default)]
    key: Data,
    // Named, since serde would otherwise take a missing one for null.
    #[serde(deserialize_with = "Data::deserialize")]
    value: Data,
    headers: Option<Headers>,
    timestamp: Option<i64>,
    topic: Option<String>,
    partition: Option<i32>,
    #[serde(rename = "offset")]
    _offset: Option<IgnoredAny>,
    /// From `log dump`.
    #[serde(rename = "type")]
    _kind: Option<Kind>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Record,
}

pub(super) fn parse(line: &[u8]) -> Result<Entry, String> {
    // Serde would take an array for the fields in order.
    if !line.trim_ascii_start().starts_with(b"{") {
        return Err(format!("it is not a JSON object\n  {ONE_A_LINE}"));
    }
    let Ok(line) = str::from_utf8(line) else {
        return Err(
            "it is not UTF-8\n  convert it with iconv, or give bytes as {\"base64\":\"…\"}".into(),
        );
    };
    let line: Line = serde_json::from_str(line).map_err(|error| {
        let cause: String = cause_of(&error)
            .chars()
            .take(MAX_CAUSE_CHARACTERS)
            .collect();
        let remedy = if error.is_data() { SHAPE } else { ONE_A_LINE };
        let column = error.column();
        format!("{} (column {column})\n  {remedy}", printable(&cause))
    })?;
    Ok(Entry {
        topic: line.topic,
        partition: line.partition,
        timestamp: line.timestamp.filter(|time| *time != NO_TIMESTAMP),
        key: line.key.0,
        value: line.value.0,
        headers: line.headers.map(|it| it.0).unwrap_or_default(),
    })
}

/// Without serde's position, whose line is always 1.
fn cause_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let parts = text.rsplit_once(" at line ");
    parts.map_or(&*text, |parts| parts.0).to_owned()
}

/// A key or value: `null`, a string, `{"base64":"…"}`, or any other JSON exactly as it is written.
#[derive(Default)]
struct Data(Option<Vec<u8>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Binary {
    base64: String,
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let bytes = if text == "null" {
            return Ok(Self(None));
        } else if text.starts_with('"') {
            let string = serde_json::from_str::<String>(text);
            (string.map_err(|error| Error::custom(cause_of(&error)))?).into_bytes()
        } else if text.starts_with('{')
            && let Ok(Binary { base64 }) = serde_json::from_str(text)
        {
            let bytes = STANDARD.decode(base64);
            bytes.map_err(|error| Error::custom(format_args!("bad base64: {error}")))?
        } else {
            text.into()
        };
        Ok(Self(Some(bytes)))
    }
}

/// `[{"key":…,"value":…}]` or `{"name":value}`. Either keeps their order and their repeats.
struct Headers(Vec<Header>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedHeader {
    key: String,
    #[serde(default)]
    value: Data,
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("headers, as an object or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(ListedHeader { key, value }) = list.next_element()? {
            let (name, value) = (key, value.0);
            self.0.push(Header { name, value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, Data(value))) = map.next_entry()? {
            self.0.push(Header { name, value });
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_text_null_bytes_or_json_as_it_was_written() {
        let document = r#"{"z": 1.10, "base64": "x", "id": 12345678901234567890123}"#;
        for (json, value) in [
            (r#""é\n""#, Some("é\n".as_bytes())),
            (r#""""#, Some(&b""[..])),
            ("null", None),
            (r#"{"base64":"/wA="}"#, Some(&b"\xff\0"[..])),
            (r#"["/wA="]"#, Some(&br#"["/wA="]"#[..])),
            (document, Some(document.as_bytes())),
        ] {
            let entry = parse(format!(r#" {{ "value" : {json} }} "#).as_bytes()).unwrap();
            assert_eq!((entry.key, entry.value.as_deref()), (None, value), "{json}");
        }
    }

    #[test]
    fn headers_keep_their_order_and_repeats_in_either_form() {
        let header = |name: &str, value: Option<&str>| Header {
            name: name.into(),
            value: value.map(Into::into),
        };
        let expected = [
            header("z", Some("")),
            header("a", None),
            header("z", Some("1")),
        ];
        for headers in [
            r#"{"z":"","a":null,"z":1}"#,
            r#"[{"key":"z","value":""},{"key":"a"},{"key":"z","value":"1"}]"#,
        ] {
            let line = format!(r#"{{"value":null,"headers":{headers}}}"#);
            assert_eq!(parse(line.as_bytes()).unwrap().headers, expected);
        }
    }

    #[test]
    fn a_line_that_could_be_misread_is_refused() {
        for (line, cause) in [
            (r#"{"key":"k"}"#, "missing field `value`"),
            (r#"{"id\u001b":1}"#, r"unknown field `id\u{1b}`"),
            (r#"{"value":1,"value":2}"#, "duplicate field"),
            (r#"{"value":{"base64":"?"}}"#, "bad base64"),
            (r#"{"value":"\ud800"}"#, "hex escape"),
            (r#"{"value":1,"timestamp":1.5}"#, "invalid type"),
            (
                r#"{"value":1}{"value":2}"#,
                "trailing characters (column 12)",
            ),
            (r#"["k","v"]"#, "not a JSON object"),
        ] {
            let error = parse(line.as_bytes()).unwrap_err();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
