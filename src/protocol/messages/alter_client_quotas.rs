//! AlterClientQuotas: sets and removes quotas (KIP-546).

use super::describe_client_quotas::EntityData;
use crate::protocol::codec::{request, structures};
use crate::protocol::{ErrorCode, Float, Str};

request!(AlterClientQuotas: AlterClientQuotasRequest => AlterClientQuotasResponse);

structures! {
    pub struct AlterClientQuotasRequest {
        entries: Vec<EntryData>,
        validate_only: bool,
    }

    pub struct EntryData {
        entity: Vec<EntityData>,
        ops: Vec<OpData>,
    }

    pub struct OpData {
        key: Str,
        value: Float,
        remove: bool,
    }

    pub struct AlterClientQuotasResponse {
        throttle_time_ms: i32,
        entries: Vec<AlteredEntry>,
    }

    pub struct AlteredEntry {
        error_code: ErrorCode,
        error_message: Option<Str>,
        entity: Vec<EntityData>,
    }
}
