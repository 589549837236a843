//! DeleteAcls: removes the ACLs that match each filter, and lists them.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(DeleteAcls: DeleteAclsRequest => DeleteAclsResponse);

structures! {
    pub struct DeleteAclsRequest {
        filters: Vec<DeleteAclsFilter>,
    }

    pub struct DeleteAclsFilter {
        resource_type_filter: i8,
        resource_name_filter: Option<Str>,
        pattern_type_filter: i8 = 3,
        principal_filter: Option<Str>,
        host_filter: Option<Str>,
        operation: i8,
        permission_type: i8,
    }

    pub struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<DeleteAclsFilterResult>,
    }

    pub struct DeleteAclsFilterResult {
        error_code: ErrorCode,
        error_message: Option<Str>,
        matching_acls: Vec<DeleteAclsMatchingAcl>,
    }

    pub struct DeleteAclsMatchingAcl {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = 3,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
