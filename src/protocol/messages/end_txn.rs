//! EndTxn: commits or aborts a transaction. Version 5 also gives the next one's epoch (KIP-890).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, ProducerId, Str};

request!(EndTxn: EndTxnRequest => EndTxnResponse);

structures! {
    pub struct EndTxnRequest {
        transactional_id: Str,
        producer_id: ProducerId,
        producer_epoch: i16,
        committed: bool,
    }

    pub struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId [5..] = ProducerId::NONE,
        producer_epoch: i16 [5..] = -1,
    }
}
