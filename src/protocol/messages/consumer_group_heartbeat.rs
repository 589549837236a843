//! ConsumerGroupHeartbeat: joins, stays in and leaves a group whose coordinator assigns the
//! partitions (KIP-848). A null field has not changed since the member's last heartbeat.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str, TopicId};

request!(ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse);

structures! {
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: Str,
        member_id: Str,
        /// 0 joins, -1 leaves, and -2 is a static member's pause.
        member_epoch: i32,
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<Str>>,
        subscribed_topic_regex: Option<Str> [1..],
        server_assignor: Option<Str>,
        /// What the member owns.
        topic_partitions: Option<Vec<TopicPartitions>>,
    }

    pub struct TopicPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }

    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        member_id: Option<Str>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Assignment>,
    }

    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }
}
