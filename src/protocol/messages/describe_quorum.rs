//! DescribeQuorum: the controller's leader and voters, and how far each has got (KIP-595).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str, TopicId};

request!(DescribeQuorum: DescribeQuorumRequest => DescribeQuorumResponse, without throttle time);

structures! {
    pub struct DescribeQuorumRequest {
        topics: Vec<RequestedTopic>,
    }

    pub struct RequestedTopic {
        topic_name: Str,
        partitions: Vec<RequestedPartition>,
    }

    pub struct RequestedPartition {
        partition_index: i32,
    }

    pub struct DescribeQuorumResponse {
        error_code: ErrorCode,
        error_message: Option<Str> [2..],
        topics: Vec<TopicData>,
        nodes: Vec<Node> [2..],
    }

    pub struct TopicData {
        topic_name: Str,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str> [2..],
        leader_id: NodeId,
        leader_epoch: LeaderEpoch,
        high_watermark: Offset,
        current_voters: Vec<ReplicaState>,
        observers: Vec<ReplicaState>,
    }

    pub struct ReplicaState {
        replica_id: NodeId,
        /// A UUID, as a topic's id is.
        replica_directory_id: TopicId [2..],
        log_end_offset: Offset,
        last_fetch_timestamp: i64 [1..] = -1,
        last_caught_up_timestamp: i64 [1..] = -1,
    }

    pub struct Node {
        node_id: NodeId,
        listeners: Vec<Listener>,
    }

    pub struct Listener {
        name: Str,
        host: Str,
        port: u16,
    }
}
