//! ListGroups: the groups that one node coordinates.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(ListGroups: ListGroupsRequest => ListGroupsResponse);

structures! {
    pub struct ListGroupsRequest {
        states_filter: Vec<Str> [4..],
        types_filter: Vec<Str> [5..],
    }

    pub struct ListGroupsResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    pub struct ListedGroup {
        group_id: Str,
        protocol_type: Str,
        group_state: Str [4..],
        group_type: Str [5..],
    }
}
