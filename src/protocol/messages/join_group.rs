//! JoinGroup: enters a classic group, and waits for its next generation.

use bytes::Bytes;

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(JoinGroup: JoinGroupRequest => JoinGroupResponse);

structures! {
    pub struct JoinGroupRequest {
        group_id: Str,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        protocol_type: Str,
        protocols: Vec<JoinGroupRequestProtocol>,
        reason: Option<Str> [8..],
    }

    pub struct JoinGroupRequestProtocol {
        name: Str,
        metadata: Bytes,
    }

    pub struct JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<Str> [7..],
        protocol_name: Option<Str> [0.., null 7..],
        leader: Str,
        skip_assignment: bool [9..],
        member_id: Str,
        members: Vec<JoinGroupResponseMember>,
    }

    pub struct JoinGroupResponseMember {
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        metadata: Bytes,
    }
}
