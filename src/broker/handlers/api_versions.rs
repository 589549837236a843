//! ApiVersions.

use crate::broker::cluster::Cluster;
use crate::protocol::messages::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse,
};
use crate::protocol::{ApiKey, ErrorCode};

pub async fn api_versions(_: &Cluster, version: i16, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let (error_code, keys) = match ApiKey::ApiVersions.versions().contains(&version) {
        true => (ErrorCode::NONE, ApiKey::ALL),
        false => (ErrorCode::UNSUPPORTED_VERSION, &[ApiKey::ApiVersions][..]),
    };
    let describe = |key: &ApiKey| ApiVersion {
        api_key: key.code(),
        min_version: *key.advertised_versions().start(),
        max_version: *key.advertised_versions().end(),
    };
    ApiVersionsResponse {
        error_code,
        api_keys: keys.iter().map(describe).collect(),
        ..ApiVersionsResponse::default()
    }
}
