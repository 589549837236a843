//! OffsetFetch: a group's committed offsets. From version 8 it asks about several groups, whose
//! topics have the layout that the one group's had before.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, LeaderEpoch, Offset, Str};

request!(OffsetFetch: OffsetFetchRequest => OffsetFetchResponse);

structures! {
    pub struct OffsetFetchRequest {
        group_id: Str [0..=7],
        /// Null asks for every topic.
        topics: Option<Vec<OffsetFetchRequestTopic>> [0..=7, null 2..] = Some(Vec::new()),
        groups: Vec<OffsetFetchRequestGroup> [8..],
        require_stable: bool [7..],
    }

    pub struct OffsetFetchRequestGroup {
        group_id: Str,
        member_id: Option<Str> [9..],
        member_epoch: i32 [9..] = -1,
        /// Null asks for every topic.
        topics: Option<Vec<OffsetFetchRequestTopic>>,
    }

    pub struct OffsetFetchRequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<OffsetFetchResponseTopic> [0..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<OffsetFetchResponseGroup> [8..],
    }

    pub struct OffsetFetchResponseGroup {
        group_id: Str,
        topics: Vec<OffsetFetchResponseTopic>,
        error_code: ErrorCode,
    }

    pub struct OffsetFetchResponseTopic {
        name: Str,
        partitions: Vec<OffsetFetchResponsePartition>,
    }

    pub struct OffsetFetchResponsePartition {
        partition_index: i32,
        committed_offset: Offset,
        committed_leader_epoch: LeaderEpoch [5..] = LeaderEpoch::NONE,
        metadata: Option<Str>,
        error_code: ErrorCode,
    }
}
