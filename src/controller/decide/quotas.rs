//! Setting and removing quotas.

use super::{Draft, MAX_NAME_BYTES, check_name, check_room};
use crate::controller::{Limit, Outcome, Reason, Refusal, Verdict};
use crate::metadata::{Quota, Record};
use crate::protocol::{QuotaEntity, QuotaKind, QuotaName};

pub(super) const MAX_QUOTA_ENTITIES: usize = 20_000;

impl Draft<'_> {
    pub(super) fn alter_quotas(
        &mut self,
        entity: &QuotaEntity,
        limits: &[(QuotaKind, Option<Limit>)],
    ) -> Verdict {
        check_entity(entity)?;
        let entities = &self.image.access().quotas;
        let old = entities.get(entity).map_or(&[][..], Vec::as_slice);
        let mut new = old.to_vec();
        for (position, &(kind, limit)) in limits.iter().enumerate() {
            // The earlier kinds are distinct, so they are few.
            if limits[..position].iter().any(|earlier| earlier.0 == kind) {
                let message = format!("{} is given twice", kind.key());
                return Err(Reason::InvalidRequest.because(message));
            }
            new.retain(|quota| quota.kind != kind);
            new.extend(limit.map(|limit| quota(kind, limit)).transpose()?);
        }
        new.sort_by_key(|quota| quota.kind);
        if new != old {
            if old.is_empty() {
                check_room("entities with quotas", entities.len(), MAX_QUOTA_ENTITIES)?;
            }
            self.write(Record::Quotas((entity.clone(), new)));
        }
        Ok(Outcome::Done)
    }
}

fn check_entity(entity: &QuotaEntity) -> Result<(), Refusal> {
    if entity.user.is_none() && entity.client_id.is_none() {
        let message = "a quota is for a user, a client-id or both, and this names neither";
        return Err(Reason::InvalidRequest.because(message));
    }
    for (what, name) in [
        ("a user's name", &entity.user),
        ("a client id", &entity.client_id),
    ] {
        if let Some(QuotaName::Named(name)) = name {
            check_name(what, name, MAX_NAME_BYTES, Reason::InvalidRequest)?;
        }
    }
    Ok(())
}

fn quota(kind: QuotaKind, Limit(limit): Limit) -> Result<Quota, Refusal> {
    let is_bytes = kind != QuotaKind::RequestPercentage;
    let rule = if !(limit.is_finite() && limit > 0.0) {
        "a finite number above 0"
    } else if is_bytes && (limit.fract() != 0.0 || limit > i64::MAX as f64) {
        "a whole number of bytes that fits in 64 bits"
    } else {
        return Ok(Quota { kind, limit });
    };
    let message = format!("{} must be {rule}, and is {limit:?}", kind.key());
    Err(Reason::InvalidRequest.because(message))
}
