//! ListPartitionReassignments: the partitions that are moving (KIP-455).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(
    ListPartitionReassignments:
    ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse
);

structures! {
    pub struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        /// `None` means every partition.
        topics: Option<Vec<ListPartitionReassignmentsTopics>>,
    }

    pub struct ListPartitionReassignmentsTopics {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    pub struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        topics: Vec<OngoingTopicReassignment>,
    }

    pub struct OngoingTopicReassignment {
        name: Str,
        partitions: Vec<OngoingPartitionReassignment>,
    }

    pub struct OngoingPartitionReassignment {
        partition_index: i32,
        replicas: Vec<NodeId>,
        adding_replicas: Vec<NodeId>,
        removing_replicas: Vec<NodeId>,
    }
}
