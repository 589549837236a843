//! ElectLeaders: gives partitions back to their preferred leaders, or to whoever is left (KIP-460).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(ElectLeaders: ElectLeadersRequest => ElectLeadersResponse);

structures! {
    pub struct ElectLeadersRequest {
        /// 0 for preferred, 1 for unclean.
        election_type: i8 [1..],
        /// `None` means every partition.
        topic_partitions: Option<Vec<TopicPartitions>>,
        timeout_ms: i32 = 60_000,
    }

    pub struct TopicPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }

    pub struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ReplicaElectionResult>,
    }

    pub struct ReplicaElectionResult {
        topic: Str,
        partition_result: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
