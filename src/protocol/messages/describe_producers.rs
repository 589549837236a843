//! DescribeProducers: the producers that partitions remember, and their open transactions.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Offset, ProducerId, Str};

request!(DescribeProducers: DescribeProducersRequest => DescribeProducersResponse);

structures! {
    pub struct DescribeProducersRequest {
        topics: Vec<TopicRequest>,
    }

    pub struct TopicRequest {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    pub struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<TopicResponse>,
    }

    pub struct TopicResponse {
        name: Str,
        partitions: Vec<PartitionResponse>,
    }

    pub struct PartitionResponse {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        active_producers: Vec<ProducerState>,
    }

    pub struct ProducerState {
        producer_id: ProducerId,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: Offset = Offset::NONE,
    }
}
