//! UnpinTopic, Ringwake's own: lets the balancer move partitions that were placed by hand.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(UnpinTopic: UnpinTopicRequest => UnpinTopicResponse);

structures! {
    pub struct UnpinTopicRequest {
        timeout_ms: i32 = 60_000,
        topic: Str,
    }

    pub struct UnpinTopicResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
