//! AddOffsetsToTxn: announces the group whose offsets a transaction is about to commit.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, ProducerId, Str};

request!(AddOffsetsToTxn: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse);

structures! {
    pub struct AddOffsetsToTxnRequest {
        transactional_id: Str,
        producer_id: ProducerId,
        producer_epoch: i16,
        group_id: Str,
    }

    pub struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
