//! Metadata: the cluster's nodes, and which of them hold and lead each partition.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Str, TopicId};

request!(Metadata: MetadataRequest => MetadataResponse);

structures! {
    pub struct MetadataRequest {
        /// Null asks for every topic. So does an empty list in version 0, which has no null.
        topics: Option<Vec<MetadataRequestTopic>> [0.., null 1..] = Some(Vec::new()),
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    pub struct MetadataRequestTopic {
        topic_id: TopicId [10..],
        name: Option<Str> [0.., null 10..],
    }

    pub struct MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<MetadataResponseBroker>,
        cluster_id: Option<Str> [2..],
        controller_id: NodeId [1..] = NodeId::NONE,
        topics: Vec<MetadataResponseTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    pub struct MetadataResponseBroker {
        node_id: NodeId,
        host: Str,
        port: i32,
        rack: Option<Str> [1..],
    }

    pub struct MetadataResponseTopic {
        error_code: ErrorCode,
        name: Option<Str> [0.., null 12..],
        topic_id: TopicId [10..],
        is_internal: bool [1..],
        partitions: Vec<MetadataResponsePartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    pub struct MetadataResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: NodeId,
        leader_epoch: LeaderEpoch [7..] = LeaderEpoch::NONE,
        replica_nodes: Vec<NodeId>,
        isr_nodes: Vec<NodeId>,
        offline_replicas: Vec<NodeId> [5..],
    }
}
