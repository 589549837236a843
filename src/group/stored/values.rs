//! The values of the records that hold a group's members, in Kafka's layouts.

use bytes::Bytes;

use crate::protocol::Str;
use crate::protocol::codec::structures;
use crate::protocol::messages::consumer_group_heartbeat::TopicPartitions;

structures! {
    /// Kafka's GroupMetadataValue.
    pub struct ClassicValue {
        protocol_type: Str,
        generation: i32,
        protocol: Option<Str>,
        leader: Option<Str>,
        /// When the group settled or emptied. -1 for a generation that has no assignment yet.
        state_timestamp_ms: i64 [2..],
        members: Vec<ClassicMemberValue>,
    }

    pub struct ClassicMemberValue {
        member_id: Str,
        instance_id: Option<Str> [3..],
        client_id: Str,
        client_host: Str,
        rebalance_timeout_ms: i32 [1..] = -1,
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    /// ConsumerGroupMetadataValue.
    pub struct EpochValue {
        epoch: i32,
        /// Tells whether the subscribed topics changed while no coordinator ran.
        topics_hash: i64 [0.., tag 0],
    }

    /// ConsumerGroupTargetAssignmentMetadataValue.
    pub struct TargetEpochValue {
        epoch: i32,
    }

    /// ConsumerGroupMemberMetadataValue.
    pub struct ProfileValue {
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        client_id: Str,
        client_host: Str,
        topic_names: Vec<Str>,
        topic_regex: Option<Str>,
        rebalance_timeout_ms: i32,
        assignor: Option<Str>,
        classic: Option<ClassicProfile> [0.., tag 0],
        /// Not Kafka's, so its tag is far from theirs.
        subject: Option<SubjectValue> [0.., tag 100],
    }

    /// Whose ACLs limit what a member's regular expression matches.
    pub struct SubjectValue {
        principal: Str,
        host: Str,
        is_allowed_by_default: bool,
    }

    /// Of a member of a KIP-848 group that speaks the classic protocol.
    pub struct ClassicProfile {
        session_timeout_ms: i32,
        protocols: Vec<Protocol>,
    }

    /// One way of assigning that a classic member supports.
    pub struct Protocol {
        name: Str,
        metadata: Bytes,
    }

    /// ConsumerGroupTargetAssignmentMemberValue.
    pub struct TargetValue {
        partitions: Vec<TopicPartitions>,
    }

    /// ConsumerGroupCurrentMemberAssignmentValue.
    pub struct HoldingValue {
        epoch: i32,
        previous_epoch: i32,
        state: i8,
        assigned: Vec<TopicPartitions>,
        revoking: Vec<TopicPartitions>,
    }
}

impl Protocol {
    pub fn copy_from(name: &str, metadata: &[u8]) -> Self {
        Self {
            name: Str::copy_from(name),
            metadata: Bytes::copy_from_slice(metadata),
        }
    }
}
