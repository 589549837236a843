//! `admin quotas`.

use clap::{Args, Subcommand};
use ringwake::client::{Admin, QuotaEntity, QuotaKind, QuotaName};

use super::{parse_user, refused};
use crate::error::Error;
use crate::units;

#[derive(Subcommand)]
pub enum Action {
    /// Show every quota
    List,
    /// Set some limits of a user, a client id or both, and leave the others
    Set {
        #[command(flatten)]
        entity: EntityOptions,

        #[command(flatten)]
        limits: LimitOptions,
    },
    /// Remove every limit of a user, a client id or both
    Delete(EntityOptions),
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct EntityOptions {
    /// This user
    #[arg(long, value_name = "NAME", value_parser = parse_user)]
    user: Option<String>,

    /// Each user that has no quota of its own
    #[arg(long, conflicts_with = "user")]
    default_user: bool,

    /// This client id
    #[arg(long, value_name = "NAME")]
    client_id: Option<String>,

    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client_id")]
    default_client_id: bool,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct LimitOptions {
    /// Bytes written to each node, such as 10MB/s
    #[arg(long, value_name = "RATE", value_parser = units::parse_byte_rate)]
    produce: Option<f64>,

    /// Bytes read from each node
    #[arg(long, value_name = "RATE", value_parser = units::parse_byte_rate)]
    fetch: Option<f64>,

    /// Time spent on requests on each node, in percent of one core
    #[arg(long, value_name = "N")]
    request_percentage: Option<f64>,
}

impl Action {
    /// Returns the lines to print.
    pub async fn perform(&self, admin: &Admin) -> Result<Vec<String>, Error> {
        let list = async || admin.list_quotas().await.map_err(refused("list quotas"));
        let mut lines = Vec::new();
        match self {
            Self::List => {
                let quotas = list().await?;
                lines.extend(
                    quotas
                        .iter()
                        .map(|it| describe(&it.entity, it.kind, it.value)),
                );
            }
            Self::Set { entity, limits } => {
                let entity = entity.to_entity();
                for (kind, value) in limits.given() {
                    let set = admin.set_quota(&entity, kind, value).await;
                    set.map_err(refused("set the quota"))?;
                    lines.push(format!("set: {}", describe(&entity, kind, value)));
                }
            }
            Self::Delete(entity) => {
                let entity = entity.to_entity();
                for quota in list().await?.iter().filter(|it| it.entity == entity) {
                    let removed = admin.remove_quota(&entity, quota.kind).await;
                    removed.map_err(refused("delete the quota"))?;
                    let described = describe(&entity, quota.kind, quota.value);
                    lines.push(format!("deleted: {described}"));
                }
            }
        }
        if lines.is_empty() {
            crate::output::note("no quota matches");
        }
        Ok(lines)
    }
}

impl EntityOptions {
    fn to_entity(&self) -> QuotaEntity {
        let name = |named: &Option<String>, is_default: bool| {
            (named.clone().map(QuotaName::Named)).or(is_default.then_some(QuotaName::Default))
        };
        QuotaEntity {
            user: name(&self.user, self.default_user),
            client_id: name(&self.client_id, self.default_client_id),
        }
    }
}

impl LimitOptions {
    fn given(&self) -> impl Iterator<Item = (QuotaKind, f64)> {
        let limits = [
            (QuotaKind::ProducerByteRate, self.produce),
            (QuotaKind::ConsumerByteRate, self.fetch),
            (QuotaKind::RequestPercentage, self.request_percentage),
        ];
        (limits.into_iter()).filter_map(|(kind, value)| Some((kind, value?)))
    }
}

fn describe(entity: &QuotaEntity, kind: QuotaKind, value: f64) -> String {
    let halves = [("user", &entity.user), ("client id", &entity.client_id)];
    let whom = halves.into_iter().filter_map(|(what, name)| {
        Some(match name.as_ref()? {
            QuotaName::Default => format!("default {what}"),
            QuotaName::Named(name) => format!("{what} {name:?}"),
        })
    });
    let whom: Vec<_> = whom.collect();
    format!("{}: {}={value}", whom.join(", "), kind.key())
}
