//! IncrementalAlterConfigs: changes some overrides of a topic or a broker and keeps the rest.

pub use super::alter_configs::AlterConfigsResourceResponse;
use crate::protocol::Str;
use crate::protocol::codec::{request, structures};

request!(IncrementalAlterConfigs: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse);

structures! {
    pub struct IncrementalAlterConfigsRequest {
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
        /// 0 sets, 1 deletes, 2 appends to a list, 3 subtracts from one.
        config_operation: i8,
        value: Option<Str>,
    }

    pub struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }
}
