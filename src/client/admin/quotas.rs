//! Limits on what users and client ids take of each broker (KIP-546).

use super::{Admin, only};
use crate::client::limits::check_string;
use crate::client::{Error, Result};
use crate::protocol::messages::alter_client_quotas::{AlterClientQuotasRequest, EntryData, OpData};
use crate::protocol::messages::describe_client_quotas::{DescribeClientQuotasRequest, EntityData};
use crate::protocol::{QuotaEntity, QuotaKind, QuotaName, Str};

/// One limit, which holds on each broker by itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quota {
    /// Whom it is for.
    pub entity: QuotaEntity,
    /// What it limits.
    pub kind: QuotaKind,
    /// In the unit of its kind.
    pub value: f64,
}

impl From<&str> for QuotaName {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl QuotaEntity {
    /// The entity types, as the wire names them.
    pub(crate) const USER: &str = "user";
    pub(crate) const CLIENT_ID: &str = "client-id";

    /// All clients of a user, given by name or as [`QuotaName::Default`].
    pub fn for_user(user: impl Into<QuotaName>) -> Self {
        Self {
            user: Some(user.into()),
            client_id: None,
        }
    }

    /// All clients with this id, whoever their user is.
    pub fn for_client_id(client_id: impl Into<QuotaName>) -> Self {
        Self {
            user: None,
            client_id: Some(client_id.into()),
        }
    }

    /// Narrows a user's entity to its clients with this id.
    #[must_use]
    pub fn with_client_id(mut self, client_id: impl Into<QuotaName>) -> Self {
        self.client_id = Some(client_id.into());
        self
    }

    /// The type of each half that it has, with its name unless that is the default.
    pub(crate) fn halves(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        let halves = [(Self::USER, &self.user), (Self::CLIENT_ID, &self.client_id)];
        (halves.into_iter()).filter_map(|(entity_type, name)| match name.as_ref()? {
            QuotaName::Default => Some((entity_type, None)),
            QuotaName::Named(name) => Some((entity_type, Some(name.as_str()))),
        })
    }

    pub(crate) fn to_wire(&self) -> Vec<EntityData> {
        let parts = self.halves().map(|(entity_type, name)| EntityData {
            entity_type: entity_type.into(),
            entity_name: name.map(Str::copy_from),
        });
        parts.collect()
    }
}

impl Admin {
    /// Sets one of the entity's limits, and leaves its others as they are.
    ///
    /// ```
    /// use ringwake::client::{QuotaEntity, QuotaKind};
    ///
    /// # ringwake::internals::with_broker(async |bootstrap| {
    /// # let client = ringwake::client::Client::connect(bootstrap).await?;
    /// let (admin, billing) = (client.admin(), QuotaEntity::for_user("billing"));
    /// admin.set_quota(&billing, QuotaKind::ProducerByteRate, 10e6).await?;
    /// assert_eq!(admin.list_quotas().await?[0].value, 10e6);
    /// # Ok(()) });
    /// ```
    pub async fn set_quota(&self, entity: &QuotaEntity, kind: QuotaKind, value: f64) -> Result<()> {
        if !(value.is_finite() && value > 0.0) {
            let message = format!("{} is {value}, but must be above 0", kind.key());
            return Err(Error::invalid(message));
        }
        self.alter_quota(entity, kind, Some(value)).await
    }

    /// Removes one of the entity's limits. One that is not set is no error.
    pub async fn remove_quota(&self, entity: &QuotaEntity, kind: QuotaKind) -> Result<()> {
        self.alter_quota(entity, kind, None).await
    }

    /// Every quota, in order of entity and kind. Kafka's quotas on IP addresses and on changes to
    /// topics are left out.
    pub async fn list_quotas(&self) -> Result<Vec<Quota>> {
        let request = DescribeClientQuotasRequest::default();
        let asking = self.ask(self.cluster.attempts(), None, &request, |response| {
            Error::check(response.error_code, response.error_message.as_deref())?;
            Ok(response.entries.unwrap_or_default())
        });
        let mut quotas = Vec::new();
        for entry in asking.await? {
            let Some(entity) = read_entity(&entry.entity) else {
                continue;
            };
            quotas.extend(entry.values.iter().filter_map(|limit| {
                Some(Quota {
                    entity: entity.clone(),
                    kind: QuotaKind::from_key(&limit.key)?,
                    value: limit.value.into(),
                })
            }));
        }
        quotas.sort_by(|one, other| (&one.entity, one.kind).cmp(&(&other.entity, other.kind)));
        Ok(quotas)
    }

    async fn alter_quota(
        &self,
        entity: &QuotaEntity,
        kind: QuotaKind,
        value: Option<f64>,
    ) -> Result<()> {
        let request = AlterClientQuotasRequest {
            entries: vec![EntryData {
                entity: on_the_wire(entity)?,
                ops: vec![OpData {
                    key: kind.key().into(),
                    value: value.unwrap_or_default().into(),
                    remove: value.is_none(),
                }],
            }],
            validate_only: false,
        };
        let asking = self.ask(self.cluster.attempts(), None, &request, |response| {
            let result = only(response.entries)?;
            Error::check(result.error_code, result.error_message.as_deref())
        });
        asking.await
    }
}

fn on_the_wire(entity: &QuotaEntity) -> Result<Vec<EntityData>> {
    for (entity_type, name) in entity.halves() {
        name.map_or(Ok(()), |name| check_string(entity_type, name))?;
    }
    if entity.halves().next().is_none() {
        return Err(Error::invalid("a quota needs a user, a client id or both"));
    }
    Ok(entity.to_wire())
}

fn read_entity(parts: &[EntityData]) -> Option<QuotaEntity> {
    let (mut user, mut client_id) = (None, None);
    for part in parts {
        let name = part.entity_name.as_deref();
        let name = Some(name.map_or(QuotaName::Default, QuotaName::from));
        match &*part.entity_type {
            QuotaEntity::USER => user = name,
            QuotaEntity::CLIENT_ID => client_id = name,
            _ => return None,
        }
    }
    Some(QuotaEntity { user, client_id })
}
