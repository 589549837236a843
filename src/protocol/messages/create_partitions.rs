//! CreatePartitions: grows topics.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str};

request!(CreatePartitions: CreatePartitionsRequest => CreatePartitionsResponse);

structures! {
    pub struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    pub struct CreatePartitionsTopic {
        name: Str,
        /// The new total.
        count: i32,
        /// One for each new partition. Null lets the broker place them.
        assignments: Option<Vec<CreatePartitionsAssignment>>,
    }

    pub struct CreatePartitionsAssignment {
        broker_ids: Vec<NodeId>,
    }

    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsTopicResult>,
    }

    pub struct CreatePartitionsTopicResult {
        name: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
