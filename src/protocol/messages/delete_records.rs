//! DeleteRecords: moves the start of some partitions forward.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Offset, Str};

request!(DeleteRecords: DeleteRecordsRequest => DeleteRecordsResponse);

structures! {
    pub struct DeleteRecordsRequest {
        topics: Vec<DeleteRecordsTopic>,
        timeout_ms: i32,
    }

    pub struct DeleteRecordsTopic {
        name: Str,
        partitions: Vec<DeleteRecordsPartition>,
    }

    pub struct DeleteRecordsPartition {
        partition_index: i32,
        /// The first offset to keep; -1 is the high watermark.
        offset: Offset,
    }

    pub struct DeleteRecordsResponse {
        throttle_time_ms: i32,
        topics: Vec<DeleteRecordsTopicResult>,
    }

    pub struct DeleteRecordsTopicResult {
        name: Str,
        partitions: Vec<DeleteRecordsPartitionResult>,
    }

    pub struct DeleteRecordsPartitionResult {
        partition_index: i32,
        low_watermark: Offset,
        error_code: ErrorCode,
    }
}
