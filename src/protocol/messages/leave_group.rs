//! LeaveGroup: takes members out of a classic group.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(LeaveGroup: LeaveGroupRequest => LeaveGroupResponse);

structures! {
    pub struct LeaveGroupRequest {
        group_id: Str,
        member_id: Str [0..=2],
        members: Vec<MemberIdentity> [3..],
    }

    pub struct MemberIdentity {
        member_id: Str,
        group_instance_id: Option<Str>,
        reason: Option<Str> [5..],
    }

    pub struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<MemberResponse> [3..],
    }

    pub struct MemberResponse {
        member_id: Str,
        group_instance_id: Option<Str>,
        error_code: ErrorCode,
    }
}
