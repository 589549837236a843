//! The Kafka wire format: codec, messages, record batches and compression. Pure.
//!
//! Everything here takes bytes from strangers, so no input panics it and nothing is allocated on
//! the word of a length field alone. Decoded strings and records are slices of their frame.

mod access;
mod api_key;
pub mod batch;
pub(crate) mod codec;
mod compression;
pub mod consumer_protocol;
mod crc;
mod error_code;
mod float;
mod frame;
mod ids;
pub mod messages;
#[cfg(test)]
pub(crate) mod tests;
mod text;

pub use access::{
    Acl, AclFilter, AclOperation, PatternFilter, PatternType, Permission, QuotaEntity, QuotaKind,
    QuotaName, ResourceType, ScramMechanism,
};
pub use api_key::ApiKey;
pub use batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, BatchRules, HEADER_BYTES, TimestampType,
};
pub use codec::{DecodeError, MAX_STRING_BYTES, Message, Reader, Request, Writer};
pub use compression::{Compression, DecompressError, MAX_DECOMPRESSED_BYTES};
pub use crc::{crc32c, crc32c_append};
pub use error_code::ErrorCode;
pub use float::Float;
pub use frame::{
    Frame, MAX_FRAME_BYTES, MAX_REQUEST_ELEMENTS, MAX_RESPONSE_ELEMENTS, RequestHeader,
    decode_request, decode_request_header, decode_response, encode_request, encode_response,
};
pub use ids::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId};
pub use messages::fetch::Records;
pub use text::Str;
