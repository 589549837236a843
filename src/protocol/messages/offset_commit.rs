//! OffsetCommit: records where a group is to resume.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset, Str};

request!(OffsetCommit: OffsetCommitRequest => OffsetCommitResponse);

structures! {
    pub struct OffsetCommitRequest {
        group_id: Str,
        generation_id_or_member_epoch: i32 = -1,
        member_id: Str,
        group_instance_id: Option<Str> [7..],
        retention_time_ms: i64 [2..=4] = -1,
        topics: Vec<OffsetCommitRequestTopic>,
    }

    pub struct OffsetCommitRequestTopic {
        name: Str,
        partitions: Vec<OffsetCommitRequestPartition>,
    }

    pub struct OffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [6..] = LeaderEpoch::NONE,
        commit_timestamp: i64 [1] = -1,
        committed_metadata: Option<Str>,
    }

    pub struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetCommitResponseTopic>,
    }

    pub struct OffsetCommitResponseTopic {
        name: Str,
        partitions: Vec<OffsetCommitResponsePartition>,
    }

    pub struct OffsetCommitResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
