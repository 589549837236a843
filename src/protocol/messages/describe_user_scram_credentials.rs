//! DescribeUserScramCredentials: lists users and their mechanisms, but no secret (KIP-554).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(DescribeUserScramCredentials: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse);

structures! {
    pub struct DescribeUserScramCredentialsRequest {
        /// `None` or empty means all.
        users: Option<Vec<UserName>>,
    }

    pub struct UserName {
        name: Str,
    }

    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        results: Vec<DescribeUserScramCredentialsResult>,
    }

    pub struct DescribeUserScramCredentialsResult {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
        credential_infos: Vec<CredentialInfo>,
    }

    pub struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
