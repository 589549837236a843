//! SaslAuthenticate: carries one token of a login each way.

use bytes::Bytes;

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(SaslAuthenticate: SaslAuthenticateRequest => SaslAuthenticateResponse, without throttle time);

structures! {
    pub struct SaslAuthenticateRequest {
        auth_bytes: Bytes,
    }

    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Str>,
        auth_bytes: Bytes,
        /// The client must log in again within this time, unless it is 0 (KIP-368).
        session_lifetime_ms: i64 [1..],
    }
}
