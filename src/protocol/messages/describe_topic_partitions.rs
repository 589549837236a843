//! DescribeTopicPartitions: topics' partitions a page at a time, with eligible leaders (KIP-966).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Str, TopicId};

request!(DescribeTopicPartitions: DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse);

structures! {
    pub struct DescribeTopicPartitionsRequest {
        topics: Vec<TopicRequest>,
        response_partition_limit: i32 = 2000,
        cursor: Option<Cursor>,
    }

    pub struct TopicRequest {
        name: Str,
    }

    /// The first partition of a page.
    pub struct Cursor {
        topic_name: Str,
        partition_index: i32,
    }

    pub struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<DescribeTopicPartitionsResponseTopic>,
        next_cursor: Option<Cursor>,
    }

    pub struct DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode,
        name: Option<Str>,
        topic_id: TopicId,
        is_internal: bool,
        partitions: Vec<DescribeTopicPartitionsResponsePartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    pub struct DescribeTopicPartitionsResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: NodeId,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
        replica_nodes: Vec<NodeId>,
        isr_nodes: Vec<NodeId>,
        eligible_leader_replicas: Option<Vec<NodeId>>,
        last_known_elr: Option<Vec<NodeId>>,
        offline_replicas: Vec<NodeId>,
    }
}
