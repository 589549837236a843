//! DescribeClientQuotas: lists the quotas that match a filter (KIP-546).

use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Float, Str};

request!(DescribeClientQuotas: DescribeClientQuotasRequest => DescribeClientQuotasResponse);

structures! {
    pub struct DescribeClientQuotasRequest {
        components: Vec<ComponentData>,
        /// Leave out entities that have a type which no component names.
        strict: bool,
    }

    pub struct ComponentData {
        entity_type: Str,
        /// 0 for the exact name, 1 for the default, 2 for any.
        match_type: i8,
        name: Option<Str>,
    }

    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        entries: Option<Vec<DescribedEntry>>,
    }

    pub struct DescribedEntry {
        entity: Vec<EntityData>,
        values: Vec<ValueData>,
    }

    pub struct EntityData {
        entity_type: Str,
        /// `None` is the default for its type.
        entity_name: Option<Str>,
    }

    pub struct ValueData {
        key: Str,
        value: Float,
    }
}
