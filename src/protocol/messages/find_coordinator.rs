//! FindCoordinator: the node in charge of a group or of a transactional id.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(FindCoordinator: FindCoordinatorRequest => FindCoordinatorResponse);

structures! {
    pub struct FindCoordinatorRequest {
        key: Str [0..=3],
        /// 0 for a group, 1 for a transactional id.
        key_type: i8 [1..],
        coordinator_keys: Vec<Str> [4..],
    }

    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..=3],
        error_message: Option<Str> [1..=3],
        node_id: NodeId [0..=3],
        host: Str [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    pub struct Coordinator {
        key: Str,
        node_id: NodeId,
        host: Str,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
