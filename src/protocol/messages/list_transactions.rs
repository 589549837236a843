//! ListTransactions: the transactional ids that one node coordinates.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, ProducerId, Str};

request!(ListTransactions: ListTransactionsRequest => ListTransactionsResponse);

structures! {
    pub struct ListTransactionsRequest {
        state_filters: Vec<Str>,
        producer_id_filters: Vec<ProducerId>,
        /// Only transactions that have run for longer than this many milliseconds.
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<Str> [2..],
    }

    pub struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<Str>,
        transaction_states: Vec<TransactionState>,
    }

    pub struct TransactionState {
        transactional_id: Str,
        producer_id: ProducerId,
        transaction_state: Str,
    }
}
