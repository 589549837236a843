//! Produce: appends one batch to each of some partitions.

use bytes::Bytes;

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str, TopicId};

request!(Produce: ProduceRequest => ProduceResponse);

structures! {
    pub struct ProduceRequest {
        transactional_id: Option<Str>,
        /// 0 for no reply, 1 for the leader, -1 for every in-sync replica.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<TopicProduceData>,
    }

    pub struct TopicProduceData {
        name: Str [0..=12],
        topic_id: TopicId [13..],
        partition_data: Vec<PartitionProduceData>,
    }

    pub struct PartitionProduceData {
        index: i32,
        records: Option<Bytes>,
    }

    pub struct ProduceResponse {
        responses: Vec<TopicProduceResponse>,
        throttle_time_ms: i32,
        /// Where to find the leaders that `current_leader` names (KIP-951).
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    pub struct TopicProduceResponse {
        name: Str [0..=12],
        topic_id: TopicId [13..],
        partition_responses: Vec<PartitionProduceResponse>,
    }

    pub struct PartitionProduceResponse {
        index: i32,
        error_code: ErrorCode,
        base_offset: Offset,
        log_append_time_ms: i64 = -1,
        log_start_offset: Offset [5..] = Offset::NONE,
        record_errors: Vec<BatchIndexAndErrorMessage> [8..],
        error_message: Option<Str> [8..],
        current_leader: LeaderIdAndEpoch [10.., tag 0],
    }

    pub struct BatchIndexAndErrorMessage {
        batch_index: i32,
        batch_index_error_message: Option<Str>,
    }

    pub struct LeaderIdAndEpoch {
        leader_id: NodeId = NodeId::NONE,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
    }

    pub struct NodeEndpoint {
        node_id: NodeId,
        host: Str,
        port: i32,
        rack: Option<Str>,
    }
}
