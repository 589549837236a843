//! TxnOffsetCommit: commits a group's offsets as part of a transaction.

use super::offset_commit::OffsetCommitResponseTopic;
use crate::protocol::codec::{request, structures};
use crate::protocol::{LeaderEpoch, Offset, ProducerId, Str};

request!(TxnOffsetCommit: TxnOffsetCommitRequest => TxnOffsetCommitResponse);

structures! {
    pub struct TxnOffsetCommitRequest {
        transactional_id: Str,
        group_id: Str,
        producer_id: ProducerId,
        producer_epoch: i16,
        generation_id: i32 [3..] = -1,
        member_id: Str [3..],
        group_instance_id: Option<Str> [3..],
        topics: Vec<TxnOffsetCommitRequestTopic>,
    }

    pub struct TxnOffsetCommitRequestTopic {
        name: Str,
        partitions: Vec<TxnOffsetCommitRequestPartition>,
    }

    pub struct TxnOffsetCommitRequestPartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [2..] = LeaderEpoch::NONE,
        committed_metadata: Option<Str>,
    }

    pub struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<OffsetCommitResponseTopic>,
    }
}
