//! DeleteTopics: removes topics, by name or by id.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str, TopicId};

request!(DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse);

structures! {
    pub struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..],
        topic_names: Vec<Str> [0..=5],
        timeout_ms: i32,
    }

    pub struct DeleteTopicState {
        name: Option<Str>,
        topic_id: TopicId,
    }

    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<DeletableTopicResult>,
    }

    pub struct DeletableTopicResult {
        name: Option<Str> [0.., null 6..],
        topic_id: TopicId [6..],
        error_code: ErrorCode,
        error_message: Option<Str> [5..],
    }
}
