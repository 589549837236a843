//! AddPartitionsToTxn: announces the partitions that a transaction is about to write to. Versions 4
//! and later are for Kafka's brokers.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, ProducerId, Str};

request!(AddPartitionsToTxn: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse);

structures! {
    pub struct AddPartitionsToTxnRequest {
        transactional_id: Str,
        producer_id: ProducerId,
        producer_epoch: i16,
        topics: Vec<AddPartitionsToTxnTopic>,
    }

    pub struct AddPartitionsToTxnTopic {
        name: Str,
        partitions: Vec<i32>,
    }

    pub struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        results_by_topic: Vec<AddPartitionsToTxnTopicResult>,
    }

    pub struct AddPartitionsToTxnTopicResult {
        name: Str,
        results_by_partition: Vec<AddPartitionsToTxnPartitionResult>,
    }

    pub struct AddPartitionsToTxnPartitionResult {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}
