//! A member of a KIP-848 group, in the three parts that are each stored as a record.

use std::net::Ipv4Addr;
use std::sync::Arc;

use super::assignor::Assignor;
use super::partitions::Partitions;
use super::subscriptions::Subscription;
use crate::coordination::Pattern;
use crate::group::context::detach;
use crate::group::stored::{ClassicProfile, HoldingValue, ProfileValue, Protocol, SubjectValue};
use crate::protocol::{PartitionId, Str};
use crate::security::acl::Subject;

/// The epoch of a static member that has left and means to return.
pub const PAUSED: i32 = -2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub id: Str,
    pub profile: Profile,
    /// What the assignor wants it to have.
    pub target: Partitions,
    pub holding: Holding,
}

impl Member {
    pub fn is_classic(&self) -> bool {
        self.profile.classic.is_some()
    }

    /// It shares its subscription, but a replay and a description each hold a copy of the text for
    /// every member. So that counts, or a group could grow too large for the next coordinator to load.
    pub fn memory_bytes(&self) -> usize {
        // A held partition is also in the group's index.
        let partitions = self.target.len() + 3 * self.holding.len();
        2 * size_of::<(Str, Self)>()
            + self.id.len()
            + self.profile.text_bytes()
            + self.profile.subscription.text_bytes()
            + partitions * size_of::<PartitionId>()
    }
}

/// What a member has said of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance_id: Option<Str>,
    pub rack_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub subscription: Arc<Subscription>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Assignor>,
    /// If it speaks the classic protocol. Only the protocol that it wants most is kept.
    pub classic: Option<ClassicProfile>,
}

impl Profile {
    pub fn text_bytes(&self) -> usize {
        let texts = (self.instance_id.iter().chain(&self.rack_id))
            .chain([&self.client_id, &self.client_host])
            .map(|text| text.len());
        let protocols = (self.protocols()).map(|it| it.name.len() + it.metadata.len());
        texts.chain(protocols).sum()
    }

    pub fn protocols(&self) -> impl Iterator<Item = &Protocol> {
        self.classic.iter().flat_map(|classic| &classic.protocols)
    }

    /// `pattern` is the compiled form of the value's expression.
    pub fn from_value(value: &ProfileValue, pattern: Option<Pattern>) -> Self {
        let subject = value.subject.as_ref().map(|it| Subject {
            principal: it.principal.as_str().into(),
            host: it.host.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
            is_allowed_by_default: it.is_allowed_by_default,
        });
        Self {
            instance_id: detach(&value.instance_id),
            rack_id: detach(&value.rack_id),
            client_id: Str::copy_from(&value.client_id),
            client_host: Str::copy_from(&value.client_host),
            subscription: Arc::new(Subscription::new(&value.topic_names, pattern, subject)),
            rebalance_timeout_ms: value.rebalance_timeout_ms,
            assignor: value.assignor.as_deref().and_then(Assignor::named),
            classic: value.classic.as_ref().map(|classic| ClassicProfile {
                session_timeout_ms: classic.session_timeout_ms,
                protocols: (classic.protocols.iter())
                    .map(|it| Protocol::copy_from(&it.name, &it.metadata))
                    .collect(),
            }),
        }
    }

    pub fn to_value(&self) -> ProfileValue {
        ProfileValue {
            instance_id: self.instance_id.clone(),
            rack_id: self.rack_id.clone(),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            topic_names: self.subscription.names().to_vec(),
            topic_regex: (self.subscription.pattern.as_ref()).map(|it| it.text().clone()),
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            assignor: self.assignor.map(|assignor| assignor.name().into()),
            classic: self.classic.clone(),
            subject: self.subscription.subject().map(|it| SubjectValue {
                principal: Str::copy_from(&it.principal),
                host: it.host.to_string().into(),
                is_allowed_by_default: it.is_allowed_by_default,
            }),
        }
    }
}

/// The numbers are those in Kafka's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// It has all of the target of its epoch.
    #[default]
    Stable = 0,
    /// It stays in its epoch until it has given up some partitions.
    Revoking = 1,
    /// Another member still holds some of its target.
    Awaiting = 2,
}

/// The partitions that a member may be reading. No two members hold the same one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Partitions,
    pub revoking: Partitions,
}

impl Holding {
    pub fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.iter().chain(self.revoking.iter())
    }

    pub fn contains(&self, partition: PartitionId) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
    }

    fn len(&self) -> usize {
        self.assigned.len() + self.revoking.len()
    }

    pub fn from_value(value: &HoldingValue) -> Self {
        Self {
            epoch: value.epoch,
            previous_epoch: value.previous_epoch,
            progress: match value.state {
                0 => Progress::Stable,
                1 => Progress::Revoking,
                _ => Progress::Awaiting,
            },
            assigned: Partitions::from_topics(&value.assigned),
            revoking: Partitions::from_topics(&value.revoking),
        }
    }

    pub fn to_value(&self) -> HoldingValue {
        HoldingValue {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            state: self.progress as i8,
            assigned: self.assigned.to_topics(),
            revoking: self.revoking.to_topics(),
        }
    }
}
