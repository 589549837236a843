//! SyncGroup: a classic group's leader hands in the assignments, and each member collects its own.

use bytes::Bytes;

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(SyncGroup: SyncGroupRequest => SyncGroupResponse);

structures! {
    pub struct SyncGroupRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignments: Vec<SyncGroupRequestAssignment>,
    }

    pub struct SyncGroupRequestAssignment {
        member_id: Str,
        assignment: Bytes,
    }

    pub struct SyncGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignment: Bytes,
    }
}
