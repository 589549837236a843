//! OffsetForLeaderEpoch: where an epoch ended, which tells a reader whether the log was truncated.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str};

request!(OffsetForLeaderEpoch: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse);

structures! {
    pub struct OffsetForLeaderEpochRequest {
        replica_id: NodeId [3..] = NodeId(-2),
        topics: Vec<OffsetForLeaderTopic>,
    }

    pub struct OffsetForLeaderTopic {
        topic: Str,
        partitions: Vec<OffsetForLeaderPartition>,
    }

    pub struct OffsetForLeaderPartition {
        partition: i32,
        current_leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
        leader_epoch: LeaderEpoch,
    }

    pub struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<OffsetForLeaderTopicResult>,
    }

    pub struct OffsetForLeaderTopicResult {
        topic: Str,
        partitions: Vec<EpochEndOffset>,
    }

    pub struct EpochEndOffset {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: LeaderEpoch = LeaderEpoch::NONE,
        end_offset: Offset = Offset::NONE,
    }
}
