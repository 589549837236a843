//! Heartbeat: keeps a member in its classic group, and tells it of a rebalance.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(Heartbeat: HeartbeatRequest => HeartbeatResponse);

structures! {
    pub struct HeartbeatRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
    }

    pub struct HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
