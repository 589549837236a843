//! AlterReplicationFactor, Ringwake's own: gives a topic more or fewer replicas, on nodes that the
//! controller picks.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(AlterReplicationFactor: AlterReplicationFactorRequest => AlterReplicationFactorResponse);

structures! {
    pub struct AlterReplicationFactorRequest {
        timeout_ms: i32 = 60_000,
        topic: Str,
        replication_factor: i16,
    }

    pub struct AlterReplicationFactorResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
