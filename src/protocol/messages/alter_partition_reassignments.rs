//! AlterPartitionReassignments: moves partitions to other nodes, or calls that off (KIP-455).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(
    AlterPartitionReassignments:
    AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse
);

structures! {
    pub struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<ReassignableTopic>,
    }

    pub struct ReassignableTopic {
        name: Str,
        partitions: Vec<ReassignablePartition>,
    }

    pub struct ReassignablePartition {
        partition_index: i32,
        /// `None` cancels the partition's move.
        replicas: Option<Vec<NodeId>>,
    }

    pub struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode,
        error_message: Option<Str>,
        responses: Vec<ReassignableTopicResponse>,
    }

    pub struct ReassignableTopicResponse {
        name: Str,
        partitions: Vec<ReassignablePartitionResponse>,
    }

    pub struct ReassignablePartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
