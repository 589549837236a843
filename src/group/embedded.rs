//! What classic consumers put in their protocol metadata and assignments. The coordinator looks
//! inside only to learn which topics a group reads, and to move a group to KIP-848.

use bytes::Bytes;

use super::stored::versioned;
use crate::protocol::Message;
use crate::protocol::consumer_protocol;
pub use crate::protocol::consumer_protocol::{
    Assignment, PROTOCOL_TYPE as CONSUMER, Subscription, TopicPartitions as NamedPartitions,
};

/// Empty bytes say nothing of a member's topics, so they count as unreadable. kafka-go claims
/// version 1 and writes version 0, so what cannot be read as it claims is read as that.
pub fn decode<M: Message>(bytes: &Bytes) -> Option<M> {
    let body = bytes.get(size_of::<i16>()..)?;
    let as_version_0 = |_| consumer_protocol::decode(&[&[0, 0], body].concat().into());
    consumer_protocol::decode(bytes).or_else(as_version_0).ok()
}

/// In version 0, which every client reads.
pub fn encode_assignment(assigned_partitions: Vec<NamedPartitions>) -> Bytes {
    let assignment = Assignment {
        assigned_partitions,
        user_data: None,
    };
    versioned(&assignment, 0, false)
}
