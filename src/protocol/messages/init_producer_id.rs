//! InitProducerId: gives a producer the id and epoch that make its writes idempotent.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, ProducerId, Str};

request!(InitProducerId: InitProducerIdRequest => InitProducerIdResponse);

structures! {
    pub struct InitProducerIdRequest {
        /// Null for a producer without transactions.
        transactional_id: Option<Str>,
        transaction_timeout_ms: i32,
        producer_id: ProducerId [3..] = ProducerId::NONE,
        producer_epoch: i16 [3..] = -1,
    }

    pub struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: ProducerId = ProducerId::NONE,
        producer_epoch: i16,
    }
}
