//! How values become bytes and back. A [`Reader`] or [`Writer`] carries the API version, so that
//! one declaration of a message (see `declare.rs`) serves all its versions in both directions.

mod declare;
mod reader;
mod values;
mod writer;

pub(crate) use declare::{request, structures};
pub use reader::Reader;
pub use values::Structure;
pub use writer::Writer;

use super::ApiKey;

/// The longest string Kafka reads, in either layout.
pub const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// A request, a response, or any value inside one.
pub trait Message: Default {
    /// Fields that the reader's version lacks keep their defaults.
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;

    /// Fields that the writer's version lacks are left out.
    fn encode(&self, writer: &mut Writer);
}

pub trait Request: Message {
    const KEY: ApiKey;
    type Response: Message;

    /// Where a response says how long a quota delays its client, if it has such a field.
    fn throttle_time_ms(response: &mut Self::Response) -> Option<&mut i32>;
}

/// Why a frame cannot be read. Nothing after it on the connection can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the frame ends in the middle of a field")]
    Truncated,
    #[error("a variable-length integer is longer than 32 bits")]
    VarintTooLong,
    #[error("a field that cannot be null is null")]
    UnexpectedNull,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a string is longer than {MAX_STRING_BYTES} bytes")]
    StringTooLong,
    #[error("the frame has more array elements and tagged fields than its limit")]
    TooManyElements,
    #[error("API key {0} is not served")]
    UnknownApiKey(i16),
    #[error("version {version} of {key} is not served, only {:?}", key.versions())]
    UnsupportedVersion { key: ApiKey, version: i16 },
}
