//! DescribeClientQuotas, AlterClientQuotas.

use super::admin::{DEFAULT_TIMEOUT, require, status, submit};
use crate::broker::cluster::Cluster;
use crate::broker::session::Session;
use crate::controller::{Change, Limit, Reason, Refusal};
use crate::metadata::{Quota, quoted};
use crate::protocol::messages::{alter_client_quotas::*, describe_client_quotas::*};
use crate::protocol::{AclOperation, QuotaEntity, QuotaKind, QuotaName};

const USER: &str = QuotaEntity::USER;
const CLIENT_ID: &str = QuotaEntity::CLIENT_ID;
/// Kafka has this entity type and this quota too. Tools that list or clear everything name them.
const IP: &str = "ip";
const MUTATION_RATE: &str = "controller_mutation_rate";
/// How a filter's component picks names.
const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

pub async fn describe_client_quotas(
    cluster: &Cluster,
    session: &Session,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let admitted = require(cluster, session, AclOperation::DescribeConfigs);
    let filter = admitted.and_then(|()| Filter::parse(&request));
    let entries = filter.as_ref().ok().map(|filter| {
        let image = cluster.image();
        let all = image.access().quotas.iter();
        let found = all.filter(|(entity, _)| filter.matches(entity));
        found
            .map(|(entity, quotas)| describe(entity, quotas))
            .collect()
    });
    let (error_code, error_message) = status(filter);
    DescribeClientQuotasResponse {
        error_code,
        error_message,
        entries,
        ..Default::default()
    }
}

pub async fn alter_client_quotas(
    cluster: &Cluster,
    session: &Session,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let admitted = require(cluster, session, AclOperation::AlterConfigs);
    let key = |entry: &EntryData| {
        let parts = entry.entity.iter().cloned();
        let mut parts: Vec<_> = parts.map(|it| (it.entity_type, it.entity_name)).collect();
        parts.sort();
        parts
    };
    let verdicts = submit(
        cluster,
        request.entries,
        key,
        |entry| admitted.clone().and_then(|()| to_change(entry)),
        request.validate_only,
        DEFAULT_TIMEOUT,
    );
    let entries = verdicts.await.into_iter().map(|(entry, verdict)| {
        if verdict.is_ok()
            && !request.validate_only
            && let Ok(Change::AlterQuotas { entity, limits }) = to_change(&entry)
        {
            log_change(session, &entity, &limits);
        }
        let (error_code, error_message) = status(verdict);
        AlteredEntry {
            error_code,
            error_message,
            entity: entry.entity,
        }
    });
    AlterClientQuotasResponse {
        entries: entries.collect(),
        ..Default::default()
    }
}

fn log_change(session: &Session, entity: &QuotaEntity, limits: &[(QuotaKind, Option<Limit>)]) {
    let halves = entity.halves().map(|(entity_type, name)| match name {
        None => format!("the default {entity_type}"),
        Some(name) => format!("{entity_type} {}", quoted(name)),
    });
    let whom = halves.collect::<Vec<_>>().join(" with ");
    let by = quoted(&session.principal);
    for (kind, limit) in limits {
        match limit {
            Some(Limit(limit)) => tracing::info!("{by} set {} of {whom} to {limit}", kind.key()),
            None => tracing::info!("{by} removed {} of {whom}", kind.key()),
        }
    }
}

fn to_change(entry: &EntryData) -> Result<Change, Refusal> {
    let mut entity = QuotaEntity {
        user: None,
        client_id: None,
    };
    for part in &entry.entity {
        let half = match part.entity_type.as_str() {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client_id,
            other => return Err(unknown_type(other, Reason::InvalidRequest)),
        };
        let name = part.entity_name.as_deref().map(str::to_owned);
        set_once(half, name.map_or(QuotaName::Default, QuotaName::Named))?;
    }
    let to_limit = |op: &OpData| {
        let kind = QuotaKind::from_key(&op.key).ok_or_else(|| unknown_key(&op.key))?;
        Ok((kind, (!op.remove).then(|| Limit(op.value.into()))))
    };
    let is_moot = |op: &OpData| op.remove && op.key.as_str() == MUTATION_RATE;
    let limits = entry.ops.iter().filter(|op| !is_moot(op)).map(to_limit);
    let limits = limits.collect::<Result<_, Refusal>>()?;
    Ok(Change::AlterQuotas { entity, limits })
}

/// Which entities to describe.
#[derive(Default)]
struct Filter {
    user: Option<Wanted>,
    client_id: Option<Wanted>,
    ip: Option<Wanted>,
    /// An entity must lack the halves that the filter does not name.
    is_strict: bool,
}

enum Wanted {
    Exactly(QuotaName),
    Any,
}

impl Filter {
    fn parse(request: &DescribeClientQuotasRequest) -> Result<Self, Refusal> {
        let mut filter = Self {
            is_strict: request.strict,
            ..Self::default()
        };
        for component in &request.components {
            let half = match component.entity_type.as_str() {
                USER => &mut filter.user,
                CLIENT_ID => &mut filter.client_id,
                IP => &mut filter.ip,
                "" => return Err(unknown_type("", Reason::InvalidRequest)),
                other => return Err(unknown_type(other, Reason::UnsupportedVersion)),
            };
            let wanted = match (component.match_type, &component.name) {
                (MATCH_EXACT, Some(name)) => Wanted::Exactly(QuotaName::Named(name.to_string())),
                (MATCH_DEFAULT, None) => Wanted::Exactly(QuotaName::Default),
                (MATCH_ANY, None) => Wanted::Any,
                _ => {
                    let message = "the match type is 0 with a name, or 1 or 2 without";
                    return Err(Reason::InvalidRequest.because(message));
                }
            };
            set_once(half, wanted)?;
        }
        if filter.ip.is_some() && request.components.len() > 1 {
            return Err(Reason::InvalidRequest.because("ip goes with no other entity type"));
        }
        Ok(filter)
    }

    fn matches(&self, entity: &QuotaEntity) -> bool {
        let agrees = |wanted: &Option<Wanted>, name: &Option<QuotaName>| match wanted {
            Some(Wanted::Exactly(wanted)) => name.as_ref() == Some(wanted),
            Some(Wanted::Any) => name.is_some(),
            None => name.is_none() || !self.is_strict,
        };
        self.ip.is_none()
            && agrees(&self.user, &entity.user)
            && agrees(&self.client_id, &entity.client_id)
    }
}

fn describe(entity: &QuotaEntity, quotas: &[Quota]) -> DescribedEntry {
    let values = quotas.iter().map(|quota| ValueData {
        key: quota.kind.key().into(),
        value: quota.limit.into(),
    });
    DescribedEntry {
        entity: entity.to_wire(),
        values: values.collect(),
    }
}

fn set_once<T>(half: &mut Option<T>, value: T) -> Result<(), Refusal> {
    match half.replace(value) {
        None => Ok(()),
        Some(_) => Err(Reason::InvalidRequest.because("an entity type is given twice")),
    }
}

fn unknown_type(name: &str, reason: Reason) -> Refusal {
    let name = quoted(name);
    reason.because(format!(
        "quotas are for a {USER} or a {CLIENT_ID}, not for {name}"
    ))
}

fn unknown_key(key: &str) -> Refusal {
    let known: Vec<_> = QuotaKind::VALUES.iter().map(|kind| kind.key()).collect();
    let message = format!(
        "there is no quota {}, only {}",
        quoted(key),
        known.join(", ")
    );
    Reason::InvalidRequest.because(message)
}
