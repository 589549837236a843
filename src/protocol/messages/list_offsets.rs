//! ListOffsets: finds the offset at a time, or at either end of a partition.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str};

/// Asks for the high watermark, or the last stable offset when reading committed records.
pub const LATEST_TIMESTAMP: i64 = -1;
/// Asks for the log's start.
pub const EARLIEST_TIMESTAMP: i64 = -2;
/// Asks for the record with the largest timestamp. From version 7.
pub const MAX_TIMESTAMP: i64 = -3;
/// Asks for the first offset on the broker's own disk. From version 8.
pub const EARLIEST_LOCAL_TIMESTAMP: i64 = -4;
/// Asks for the last offset in tiered storage. From version 9.
pub const LATEST_TIERED_TIMESTAMP: i64 = -5;

request!(ListOffsets: ListOffsetsRequest => ListOffsetsResponse);

structures! {
    pub struct ListOffsetsRequest {
        replica_id: NodeId,
        isolation_level: i8 [2..],
        topics: Vec<ListOffsetsTopic>,
        timeout_ms: i32 [10..],
    }

    pub struct ListOffsetsTopic {
        name: Str,
        partitions: Vec<ListOffsetsPartition>,
    }

    pub struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
        timestamp: i64,
    }

    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ListOffsetsTopicResponse>,
    }

    pub struct ListOffsetsTopicResponse {
        name: Str,
        partitions: Vec<ListOffsetsPartitionResponse>,
    }

    pub struct ListOffsetsPartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: Offset = Offset::NONE,
        leader_epoch: LeaderEpoch [4..] = LeaderEpoch::NONE,
    }
}
