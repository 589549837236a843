//! Fetch: reads batches from some partitions, waiting for them if need be.

use bytes::Bytes;

pub use super::produce::{LeaderIdAndEpoch, NodeEndpoint};
use crate::protocol::codec::{request, structures};
use crate::protocol::{
    Batch, DecodeError, ErrorCode, LeaderEpoch, Message, NodeId, Offset, ProducerId, Reader, Str,
    TopicId, Writer,
};

request!(Fetch: FetchRequest => FetchResponse);

/// From this version on, a consumer may read from a follower (KIP-392).
pub const FIRST_VERSION_WITH_RACK: i16 = 11;
/// From this version on, topics are named by id alone.
pub const FIRST_VERSION_WITH_IDS: i16 = 13;
/// The session id of a request or reply that belongs to no session.
pub const NO_SESSION: i32 = 0;
/// The session epoch of a full request that asks for a new session.
pub const OPENING_EPOCH: i32 = 0;
/// The session epoch of a full request that wants none, and closes the one that it names.
pub const SESSIONLESS_EPOCH: i32 = -1;

/// The session epoch that follows `epoch`. It wraps to 1.
pub fn next_epoch(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}

structures! {
    pub struct FetchRequest {
        cluster_id: Option<Str> [12.., tag 0],
        replica_id: NodeId [0..=14] = NodeId::NONE,
        replica_state: ReplicaState [15.., tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        /// 0 reads uncommitted records too, 1 only committed ones.
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = SESSIONLESS_EPOCH,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: Str [11..],
    }

    pub struct ReplicaState {
        replica_id: NodeId = NodeId::NONE,
        replica_epoch: i64 = -1,
    }

    pub struct FetchTopic {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartition>,
    }

    /// The tagged fields that only Kafka's controllers send to each other are skipped.
    pub struct FetchPartition {
        partition: i32,
        current_leader_epoch: LeaderEpoch [9..] = LeaderEpoch::NONE,
        fetch_offset: Offset,
        last_fetched_epoch: LeaderEpoch [12..] = LeaderEpoch::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        partition_max_bytes: i32,
    }

    pub struct ForgottenTopic {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<i32>,
    }

    pub struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<FetchableTopicResponse>,
        /// Where to find the leaders that `current_leader` names (KIP-951).
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    pub struct FetchableTopicResponse {
        topic: Str [0..=12],
        topic_id: TopicId [13..],
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: Offset,
        last_stable_offset: Offset = Offset::NONE,
        log_start_offset: Offset [5..] = Offset::NONE,
        diverging_epoch: EpochEndOffset [12.., tag 0],
        current_leader: LeaderIdAndEpoch [12.., tag 1],
        aborted_transactions: Option<Vec<AbortedTransaction>> = Some(Vec::new()),
        preferred_read_replica: NodeId [11..] = NodeId::NONE,
        records: Records,
    }

    pub struct EpochEndOffset {
        epoch: LeaderEpoch = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }

    pub struct AbortedTransaction {
        producer_id: ProducerId,
        first_offset: Offset,
    }
}

/// A partition's batches. Never null on the wire: librdkafka would fail the whole reply
/// (KAFKA-18646).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Records {
    /// Batches end to end, of which the last may be cut short. Decoding always gives this.
    Raw(Bytes),
    Batches(Vec<Batch>),
}

impl Records {
    /// In bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Raw(bytes) => bytes.len(),
            Self::Batches(batches) => batches.iter().map(Batch::size).sum(),
        }
    }

    /// Copies, unless the batches are already end to end.
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Raw(bytes) => bytes,
            Self::Batches(batches) => {
                let parts = batches
                    .iter()
                    .flat_map(|batch| [batch.header.as_bytes(), &batch.body]);
                parts.collect::<Vec<_>>().concat().into()
            }
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Raw(Bytes::new())
    }
}

impl Message for Records {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::Raw(
            reader.read::<Option<Bytes>>()?.unwrap_or_default(),
        ))
    }

    fn encode(&self, writer: &mut Writer) {
        match self {
            Self::Raw(bytes) => writer.write(bytes),
            Self::Batches(batches) => {
                writer.length(Some(self.size()));
                for batch in batches {
                    writer.copy(batch.header.as_bytes());
                    writer.share(&batch.body);
                }
            }
        }
    }
}
