//! DescribeLogDirs: one node's drives, and the size of each replica on them (KIP-113, KIP-827).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(DescribeLogDirs: DescribeLogDirsRequest => DescribeLogDirsResponse);

structures! {
    pub struct DescribeLogDirsRequest {
        /// `None` means every partition.
        topics: Option<Vec<DescribableLogDirTopic>>,
    }

    pub struct DescribableLogDirTopic {
        topic: Str,
        partitions: Vec<i32>,
    }

    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<DescribeLogDirsResult>,
    }

    pub struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: Str,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
    }

    pub struct DescribeLogDirsTopic {
        name: Str,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    pub struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        /// A copy on its way to another drive of the same node.
        is_future_key: bool,
    }
}
