//! DeleteGroups: removes groups that have no members, with their offsets.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(DeleteGroups: DeleteGroupsRequest => DeleteGroupsResponse);

structures! {
    pub struct DeleteGroupsRequest {
        groups_names: Vec<Str>,
    }

    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<DeletableGroupResult>,
    }

    pub struct DeletableGroupResult {
        group_id: Str,
        error_code: ErrorCode,
    }
}
