//! CreateAcls: adds ACLs.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(CreateAcls: CreateAclsRequest => CreateAclsResponse);

structures! {
    pub struct CreateAclsRequest {
        creations: Vec<AclCreation>,
    }

    pub struct AclCreation {
        resource_type: i8,
        resource_name: Str,
        resource_pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }

    pub struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<AclCreationResult>,
    }

    pub struct AclCreationResult {
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
