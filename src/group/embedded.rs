//! What classic consumers put in their protocol metadata and assignments. The coordinator looks
//! inside only to learn which topics a group reads, and to move a group to KIP-848.

use bytes::Bytes;

use super::stored::versioned;
use crate::protocol::codec::structures;
use crate::protocol::{MAX_REQUEST_ELEMENTS, Message, Reader, Str};

/// The protocol type of groups that use these layouts.
pub const CONSUMER: &str = "consumer";

structures! {
    pub struct Subscription {
        topics: Vec<Str>,
        user_data: Option<Bytes>,
        owned: Vec<NamedPartitions> [1..],
        generation: i32 [2..] = -1,
        rack_id: Option<Str> [3..],
    }

    /// The same in every version.
    pub struct Assignment {
        partitions: Vec<NamedPartitions>,
        user_data: Option<Bytes>,
    }

    pub struct NamedPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }
}

/// A later version only adds fields at the end, so any can be read. kafka-go claims version 1 and
/// writes version 0, so what cannot be read as it claims is read as that.
pub fn decode<M: Message>(bytes: &Bytes) -> Option<M> {
    let version = i16::from_be_bytes(*bytes.first_chunk()?);
    let body = bytes.slice(size_of::<i16>()..);
    let read = |version| Reader::new(&body, version, false, MAX_REQUEST_ELEMENTS).read();
    let message = read(version).or_else(|_| read(0));
    message.ok().filter(|_| version >= 0)
}

pub fn encode_assignment(partitions: Vec<NamedPartitions>) -> Bytes {
    let assignment = Assignment {
        partitions,
        user_data: None,
    };
    versioned(&assignment, 0, false)
}
