//! DescribeConfigs: the settings of topics and brokers, and where each value comes from.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(DescribeConfigs: DescribeConfigsRequest => DescribeConfigsResponse);

structures! {
    pub struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool [1..],
        include_documentation: bool [3..],
    }

    pub struct DescribeConfigsResource {
        /// 2 for a topic, 4 for a broker.
        resource_type: i8,
        resource_name: Str,
        /// Null asks for every setting.
        configuration_keys: Option<Vec<Str>>,
    }

    pub struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    pub struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
        configs: Vec<DescribeConfigsResourceResult>,
    }

    pub struct DescribeConfigsResourceResult {
        name: Str,
        value: Option<Str>,
        read_only: bool,
        is_default: bool [0],
        config_source: i8 [1..] = -1,
        is_sensitive: bool,
        synonyms: Vec<DescribeConfigsSynonym> [1..],
        config_type: i8 [3..],
        documentation: Option<Str> [3..],
    }

    pub struct DescribeConfigsSynonym {
        name: Str,
        value: Option<Str>,
        source: i8,
    }
}
