//! A record as JSON, which `consume` and `log dump` print and `produce` reads. No byte is lost: a
//! key or value is a string, `null`, or `{"base64":"…"}` if it is not UTF-8.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct RecordJson<'a> {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<BytesJson<'a>>,
    pub value: Option<BytesJson<'a>>,
    pub headers: Vec<HeaderJson<'a>>,
}

#[derive(Serialize)]
pub(super) struct HeaderJson<'a> {
    key: &'a str,
    value: Option<BytesJson<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum BytesJson<'a> {
    Text(&'a str),
    Binary { base64: String },
}

impl<'a> HeaderJson<'a> {
    pub(super) fn new(key: &'a str, value: Option<&'a [u8]>) -> Self {
        let value = value.map(BytesJson::new);
        Self { key, value }
    }
}

impl<'a> BytesJson<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text),
            Err(_) => Self::Binary {
                base64: STANDARD.encode(bytes),
            },
        }
    }
}
