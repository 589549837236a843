//! As much of a record as fits its share of a page. It is a copy, so it keeps no batch alive.

use serde::Serialize;

use crate::client::{ConsumedRecord, TimestampType};

/// What a header is charged besides its name and value, so that empty ones are limited too.
const HEADER_OVERHEAD_BYTES: usize = 32;

#[derive(Default, Serialize)]
pub struct Excerpt {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    broker_time: bool,
    key: Option<Payload>,
    value: Option<Payload>,
    headers: Vec<Header>,
    header_count: usize,
}

#[derive(Serialize)]
struct Header {
    name: String,
    value: Option<Payload>,
}

#[derive(Serialize)]
struct Payload {
    bytes: usize,
    shown_bytes: usize,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Text(String),
    Hex(String),
}

impl Excerpt {
    /// The key and the headers may take a quarter of `allowance` each, and the value has the rest.
    pub fn new(record: &ConsumedRecord, allowance: usize) -> Self {
        let key = record.key().map(|key| Payload::new(key, allowance / 4));
        let (headers, header_bytes) = headers(record, allowance / 4);
        let left = allowance - header_bytes - key.as_ref().map_or(0, |key| key.shown_bytes);
        Self {
            partition: record.partition(),
            offset: record.offset(),
            timestamp: Some(record.timestamp()).filter(|&millis| millis != -1),
            broker_time: record.timestamp_type() == TimestampType::LogAppendTime,
            key,
            value: record.value().map(|value| Payload::new(value, left)),
            headers,
            header_count: record.headers().count(),
        }
    }

    #[cfg(test)]
    pub fn bare(partition: i32, offset: i64, timestamp: i64) -> Self {
        Self {
            partition,
            offset,
            timestamp: Some(timestamp),
            ..Self::default()
        }
    }
}

/// The first headers, and how much of `allowance` they take.
fn headers(record: &ConsumedRecord, allowance: usize) -> (Vec<Header>, usize) {
    let (mut headers, mut left) = (Vec::new(), allowance);
    for header in record.headers() {
        let Some(room) = left.checked_sub(header.name.len() + HEADER_OVERHEAD_BYTES) else {
            break;
        };
        let value = header.value.map(|value| Payload::new(value, room));
        left = room - value.as_ref().map_or(0, |value| value.shown_bytes);
        headers.push(Header {
            name: header.name.into(),
            value,
        });
    }
    (headers, allowance - left)
}

impl Payload {
    fn new(whole: &[u8], allowance: usize) -> Self {
        let start = &whole[..whole.len().min(allowance)];
        let (shown_bytes, content) = match as_text(start, start.len() < whole.len()) {
            Some(text) => (text.len(), Content::Text(text.into())),
            None => (start.len(), Content::Hex(to_hex(start))),
        };
        Self {
            bytes: whole.len(),
            shown_bytes,
            content,
        }
    }
}

/// Small numbers in binary are valid UTF-8, so control characters rule text out as well.
fn as_text(bytes: &[u8], is_cut: bool) -> Option<&str> {
    let text = match str::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) if is_cut && error.error_len().is_none() => {
            str::from_utf8(&bytes[..error.valid_up_to()]).ok()?
        }
        Err(_) => return None,
    };
    let is_binary = |byte: u8| byte.is_ascii_control() && !b"\t\n\r".contains(&byte);
    (!text.bytes().any(is_binary)).then_some(text)
}

fn to_hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes
        .iter()
        .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)])
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_anything_else_is_hex() {
        let show = |whole: &[u8], allowance| json!(Payload::new(whole, allowance));
        assert_eq!(
            show("a\né".as_bytes(), 3),
            json!({"bytes": 4, "shown_bytes": 2, "text": "a\n"})
        );
        assert_eq!(
            show(b"a\xc3", 9),
            json!({"bytes": 2, "shown_bytes": 2, "hex": "61c3"})
        );
        assert_eq!(
            show(&[0, 0, 0, 7], 3),
            json!({"bytes": 4, "shown_bytes": 3, "hex": "000000"})
        );
        assert_eq!(
            show(b"", 9),
            json!({"bytes": 0, "shown_bytes": 0, "text": ""})
        );
    }
}
