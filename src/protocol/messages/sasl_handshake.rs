//! SaslHandshake: names the mechanism to log in with. After version 0, tokens travel with a length
//! and no header.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(SaslHandshake: SaslHandshakeRequest => SaslHandshakeResponse, without throttle time);

structures! {
    pub struct SaslHandshakeRequest {
        mechanism: Str,
    }

    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Str>,
    }
}
