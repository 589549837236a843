//! Bodies in both directions, counted against the proxy's memory for as long as they are held.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::allowance::{Allowance, Charge};
use super::call::Call;
use super::fault::Fault;
use super::format::{V2, check_json};
use crate::http::server::Counted;

/// For a body that holds no records.
const MAX_COMMAND_BYTES: usize = 1 << 20;
/// How many times its size a command may take once parsed, as a list of short names does.
const PARSED_GROWTH: usize = 16;
const MAX_LIST_ITEMS: usize = 100_000;
/// The limit on connections bounds this much of each, so small requests work whatever others hold.
const UNCOUNTED_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The memory of one request and its reply.
pub struct Room(Charge);

impl Room {
    pub fn new(memory: &Arc<Allowance>, principal: &Arc<str>) -> Self {
        Self(memory.open(principal))
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Fault> {
        self.0.raise_to(bytes.saturating_sub(UNCOUNTED_BYTES))
    }

    /// A request's whole body. Only what has arrived takes room, so a promise of more blocks nobody.
    pub async fn receive(&mut self, request: Request, max_bytes: usize) -> Result<Vec<u8>, Fault> {
        let encoding = request.headers().get(CONTENT_ENCODING);
        if encoding.is_some_and(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity")) {
            let message = "the body has a Content-Encoding; send it uncompressed";
            return Err(Fault::plain(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let too_large = || {
            let message = format!("the body is larger than the limit of {max_bytes} bytes");
            Fault::plain(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let length = request.headers().get(CONTENT_LENGTH);
        let length = length.and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
        if length.is_some_and(|length| length > max_bytes) {
            return Err(too_large());
        }
        let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| {
                let message = format!("cannot read the body: {error}");
                Fault::plain(StatusCode::BAD_REQUEST, message)
            })?;
            if bytes.len() + chunk.len() > max_bytes {
                return Err(too_large());
            }
            self.grow_to(bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// A reply that keeps this room, and `guard`, until the socket has taken it.
    pub fn reply(
        self,
        media_type: &'static str,
        text: String,
        guard: impl Send + 'static,
    ) -> Response {
        let _guards = (self, guard);
        let bytes = Bytes::from_owner(Held { text, _guards });
        ([(CONTENT_TYPE, media_type)], Extension(Counted), bytes).into_response()
    }
}

struct Held<Guards> {
    text: String,
    _guards: Guards,
}

impl<Guards> AsRef<[u8]> for Held<Guards> {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// A reply that embeds no keys or values.
pub fn json(value: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, V2)], to_text(value)).into_response()
}

pub fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("replies have only strings as keys")
}

pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Fault> {
    if body.is_empty() {
        return Err(Fault::unprocessable("this request needs a body"));
    }
    let body = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
    serde_json::from_slice(body).map_err(|error| match error.is_data() {
        true => Fault::unprocessable(error.to_string()),
        false => {
            let message = format!("the body is not JSON in UTF-8: {error}");
            Fault::plain(StatusCode::BAD_REQUEST, message)
        }
    })
}

/// A body that holds no records. It counts until the call ends, which may wait long for its instance.
pub async fn command<T: DeserializeOwned>(call: &mut Call, request: Request) -> Result<T, Fault> {
    let command = optional_command(call, request).await?;
    command.map_or_else(|| parse(&[]), Ok)
}

pub async fn optional_command<T: DeserializeOwned>(
    call: &mut Call,
    request: Request,
) -> Result<Option<T>, Fault> {
    let is_json = check_json(request.headers());
    let body = call.room.receive(request, MAX_COMMAND_BYTES).await?;
    if body.trim_ascii().is_empty() {
        return Ok(None);
    }
    is_json?;
    call.room.grow_to(body.len() * PARSED_GROWTH)?;
    parse(&body)
}

/// An array with a limit, since items of two bytes each take many times that once parsed.
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<List<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if items.len() == MAX_LIST_ITEMS {
                let message = format!("an array may have at most {MAX_LIST_ITEMS} items");
                return Err(de::Error::custom(message));
            }
            items.push(item);
        }
        Ok(List(items))
    }
}
