//! What classic consumers put in their protocol metadata and assignments. The coordinator looks
//! inside only to learn which topics a group reads, and to move a group to KIP-848.

use bytes::Bytes;

use crate::coordination::versioned;
use crate::protocol::Message;
use crate::protocol::consumer_protocol;
pub use crate::protocol::consumer_protocol::{
    Assignment, PROTOCOL_TYPE as CONSUMER, Subscription, TopicPartitions as NamedPartitions,
};

/// Empty bytes say nothing of a member's topics, so they count as unreadable.
pub fn decode<M: Message>(bytes: &Bytes) -> Option<M> {
    consumer_protocol::decode(bytes)
        .ok()
        .filter(|_| !bytes.is_empty())
}

/// In version 0, which every client reads.
pub fn encode_assignment(assigned_partitions: Vec<NamedPartitions>) -> Bytes {
    let assignment = Assignment {
        assigned_partitions,
        user_data: None,
    };
    versioned(&assignment, 0, false)
}
