//! ApiVersions.

use crate::protocol::messages::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use crate::protocol::{ApiKey, ErrorCode};

/// KIP-848 and KIP-890. They never change, so their epoch does not either.
const FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];

pub async fn api_versions(version: i16, _: ApiVersionsRequest) -> ApiVersionsResponse {
    let (error_code, keys) = match ApiKey::ApiVersions.versions().contains(&version) {
        true => (ErrorCode::NONE, ApiKey::ALL),
        false => (ErrorCode::UNSUPPORTED_VERSION, &[ApiKey::ApiVersions][..]),
    };
    let describe = |key: &ApiKey| ApiVersion {
        api_key: key.code(),
        min_version: *key.advertised_versions().start(),
        max_version: *key.advertised_versions().end(),
    };
    let supported = FEATURES.map(|(name, level)| SupportedFeatureKey {
        name: name.into(),
        min_version: level,
        max_version: level,
    });
    let finalized = FEATURES.map(|(name, level)| FinalizedFeatureKey {
        name: name.into(),
        max_version_level: level,
        min_version_level: level,
    });
    ApiVersionsResponse {
        supported_features: supported.into(),
        finalized_features_epoch: 1,
        finalized_features: finalized.into(),
        error_code,
        api_keys: keys.iter().map(describe).collect(),
        ..ApiVersionsResponse::default()
    }
}
