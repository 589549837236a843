//! ApiVersions: the APIs, versions and features that a broker has.

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Str};

request!(ApiVersions: ApiVersionsRequest => ApiVersionsResponse);

structures! {
    pub struct ApiVersionsRequest {
        client_software_name: Str [3..],
        client_software_version: Str [3..],
    }

    pub struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeatureKey> [3.., tag 0],
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeatureKey> [3.., tag 2],
        zk_migration_ready: bool [3.., tag 3],
    }

    pub struct ApiVersion {
        /// A plain number, since another broker lists keys that we do not know.
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    pub struct SupportedFeatureKey {
        name: Str,
        min_version: i16,
        max_version: i16,
    }

    pub struct FinalizedFeatureKey {
        name: Str,
        max_version_level: i16,
        min_version_level: i16,
    }
}
