//! How keys and values are embedded in JSON, and the media types that say so. Pure.

use std::borrow::Cow;

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::value::RawValue;

use super::fault::{Code, Fault};

/// The type of a body that embeds no keys or values.
pub const V2: &str = "application/vnd.kafka.v2+json";
const PLAIN_JSON: &str = "application/json";

const PADDED_OR_NOT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As strings of base64.
    Binary,
    /// As they are, byte for byte.
    Json,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Binary => "application/vnd.kafka.binary.v2+json",
            Self::Json => "application/vnd.kafka.json.v2+json",
        }
    }

    /// That of the records in a request's body.
    pub fn of_request(headers: &HeaderMap) -> Result<Self, Fault> {
        let given = content_type(headers);
        Self::named(&given).ok_or_else(|| {
            let (json, binary) = (Self::Json.media_type(), Self::Binary.media_type());
            let wanted = format!("{json} for JSON keys and values, or {binary} for base64");
            unsupported_type(&given, &wanted)
        })
    }

    fn named(media_type: &str) -> Option<Self> {
        let mut all = [Self::Binary, Self::Json].into_iter();
        all.find(|format| format.media_type() == media_type)
    }

    /// Fails unless the caller takes records in this format.
    pub fn check_accepted(self, headers: &HeaderMap) -> Result<(), Fault> {
        let own = self.media_type();
        let lines = headers.get_all(ACCEPT).iter();
        let mut accepted = lines.flat_map(|line| text(line).split(',')).map(essence);
        let suits = |it: String| [own, V2, PLAIN_JSON, "application/*", "*/*", ""].contains(&&*it);
        if !headers.contains_key(ACCEPT) || accepted.any(suits) {
            return Ok(());
        }
        let message = format!("this instance was made for another format: send Accept: {own}");
        Err(Fault::new(Code::WrongFormat, message))
    }

    /// The bytes that a key or value in a request stands for.
    pub fn decode(self, embedded: &RawValue) -> Result<Cow<'_, [u8]>, String> {
        let text = embedded.get();
        if self == Self::Json {
            return Ok(text.as_bytes().into());
        }
        let string: String = serde_json::from_str(text).map_err(|_| "is not a base64 string")?;
        let bytes = PADDED_OR_NOT.decode(string);
        (bytes.map(Cow::from)).map_err(|error| format!("is not base64: {error}"))
    }

    /// Appends a key or value to a reply.
    pub fn embed(self, bytes: Option<&[u8]>, reply: &mut String) -> serde_json::Result<()> {
        match (bytes, self) {
            (None, _) => reply.push_str("null"),
            (Some(bytes), Self::Json) => {
                reply.push_str(serde_json::from_slice::<&RawValue>(bytes)?.get());
            }
            (Some(bytes), Self::Binary) => {
                reply.push('"');
                STANDARD.encode_string(bytes, reply);
                reply.push('"');
            }
        }
        Ok(())
    }
}

/// Fails unless the body is said to be JSON. No form on a web page can send such a type.
pub fn check_json(headers: &HeaderMap) -> Result<(), Fault> {
    let given = content_type(headers);
    match given == V2 || given == PLAIN_JSON || Format::named(&given).is_some() {
        true => Ok(()),
        false => Err(unsupported_type(&given, V2)),
    }
}

fn unsupported_type(given: &str, wanted: &str) -> Fault {
    let message = format!("the Content-Type is {given:?}, but must be {wanted}");
    Fault::plain(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
}

fn content_type(headers: &HeaderMap) -> String {
    essence(headers.get(CONTENT_TYPE).map_or("", text))
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or("?")
}

/// Without parameters such as `charset`.
fn essence(media_type: &str) -> String {
    let name = media_type.split_once(';').map_or(media_type, |it| it.0);
    name.trim().to_ascii_lowercase()
}
