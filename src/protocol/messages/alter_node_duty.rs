//! AlterNodeDuty, Ringwake's own: begins or ends a node's maintenance or decommissioning.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(AlterNodeDuty: AlterNodeDutyRequest => AlterNodeDutyResponse);

pub const REGULAR: i8 = 0;
pub const MAINTENANCE: i8 = 1;
pub const LEAVING: i8 = 2;

structures! {
    pub struct AlterNodeDutyRequest {
        timeout_ms: i32 = 60_000,
        node_id: NodeId,
        /// [`REGULAR`], [`MAINTENANCE`] or [`LEAVING`].
        duty: i8,
        /// With [`LEAVING`], gives up the partitions whose only copy is on a dead node. With the
        /// others, calls off a decommissioning.
        force: bool,
    }

    pub struct AlterNodeDutyResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
