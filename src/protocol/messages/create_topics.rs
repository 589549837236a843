//! CreateTopics: makes topics, each from counts or from an explicit placement.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, NodeId, Str, TopicId};

request!(CreateTopics: CreateTopicsRequest => CreateTopicsResponse);

structures! {
    pub struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32 = 60_000,
        validate_only: bool,
    }

    pub struct CreatableTopic {
        name: Str,
        /// -1 takes the broker's default, or the count of `assignments`.
        num_partitions: i32,
        /// -1 takes the broker's default, or the length of an assignment.
        replication_factor: i16,
        assignments: Vec<CreatableReplicaAssignment>,
        configs: Vec<CreatableTopicConfig>,
    }

    pub struct CreatableReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<NodeId>,
    }

    pub struct CreatableTopicConfig {
        name: Str,
        value: Option<Str>,
    }

    pub struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatableTopicResult>,
    }

    pub struct CreatableTopicResult {
        name: Str,
        topic_id: TopicId [7..],
        error_code: ErrorCode,
        error_message: Option<Str>,
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatableTopicConfigs>> [5..],
    }

    pub struct CreatableTopicConfigs {
        name: Str,
        value: Option<Str>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
