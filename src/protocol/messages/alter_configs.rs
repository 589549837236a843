//! AlterConfigs: replaces all the overrides of a topic or a broker.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(AlterConfigs: AlterConfigsRequest => AlterConfigsResponse);

structures! {
    pub struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    pub struct AlterConfigsResource {
        resource_type: i8,
        resource_name: Str,
        configs: Vec<AlterableConfig>,
    }

    pub struct AlterableConfig {
        name: Str,
        value: Option<Str>,
    }

    pub struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    pub struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
    }
}
