//! The changes an image can undergo. The controller's log holds these, and a snapshot is the
//! list of them that builds an image from nothing.
//!
//! An rkyv layout cannot grow. Every variant is stored boxed, so all have one size, and a new
//! one at the end leaves older files readable. Never change or reorder a variant.

use std::collections::BTreeMap;

use rkyv::with::AsBox;
use rkyv::{Archive, Deserialize, Serialize};

use super::{
    AclChanges, Duty, Endpoint, Node, PartitionState, Quota, RemovedNode, Roles, ScramCredential,
    SlotCounters,
};
use crate::protocol::{NodeId, PartitionId, ProducerId, QuotaEntity, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Record {
    Cluster(#[rkyv(with = AsBox)] ClusterIdentity),
    /// Replaces all cluster-wide settings.
    ClusterSettings(#[rkyv(with = AsBox)] Vec<(String, String)>),
    /// Adds a node or replaces what is known of it.
    Node(#[rkyv(with = AsBox)] Node),
    Slots(#[rkyv(with = AsBox)] (NodeId, SlotCounters)),
    /// Adds a topic by id and name, with no partitions yet.
    TopicCreated(#[rkyv(with = AsBox)] (TopicId, String)),
    /// Replaces all of a topic's own settings.
    TopicSettings(#[rkyv(with = AsBox)] (TopicId, Vec<(String, String)>)),
    TopicRemoved(#[rkyv(with = AsBox)] TopicId),
    /// Adds partitions after a topic's last.
    PartitionsAdded(#[rkyv(with = AsBox)] (TopicId, Vec<PartitionState>)),
    /// Also raises the revision of each partition that it names.
    RolesChanged(#[rkyv(with = AsBox)] RoleChanges),
    /// Every producer id below this one has been given out.
    NextProducerId(#[rkyv(with = AsBox)] ProducerId),
    /// Replaces a node's further listeners.
    Endpoints(#[rkyv(with = AsBox)] (NodeId, Vec<Endpoint>)),
    /// Replaces a user's credentials. With none, the user is gone.
    User(#[rkyv(with = AsBox)] (String, Vec<ScramCredential>)),
    Acls(#[rkyv(with = AsBox)] AclChanges),
    /// Replaces an entity's quotas.
    Quotas(#[rkyv(with = AsBox)] (QuotaEntity, Vec<Quota>)),
    Duty(#[rkyv(with = AsBox)] (NodeId, Duty)),
    /// Forgets a node, which holds no replicas, and remembers that it has left.
    NodeRemoved(#[rkyv(with = AsBox)] RemovedNode),
    /// The whole new state of partitions whose replicas, move or pin have changed.
    PartitionsReplaced(#[rkyv(with = AsBox)] Vec<(PartitionId, PartitionState)>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ClusterIdentity {
    pub id: String,
    /// The cluster version: the newest formats that nodes may write.
    pub format_version: u16,
}

/// New roles for many partitions, at eight bytes for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct RoleChanges {
    pub(super) roles: Vec<Roles>,
    /// Each partition's index, and the position of its roles.
    pub(super) topics: Vec<(TopicId, Vec<(i32, u32)>)>,
}

/// Shortest when each topic's partitions come together.
impl FromIterator<(PartitionId, Roles)> for RoleChanges {
    fn from_iter<I: IntoIterator<Item = (PartitionId, Roles)>>(changed: I) -> Self {
        let mut changes = Self::default();
        let mut positions = BTreeMap::new();
        for (id, roles) in changed {
            let position = *positions.entry(roles).or_insert_with_key(|roles| {
                changes.roles.push(roles.clone());
                changes.roles.len() as u32 - 1
            });
            match changes.topics.last_mut() {
                Some((topic, listed)) if *topic == id.topic => listed.push((id.index, position)),
                _ => changes.topics.push((id.topic, vec![(id.index, position)])),
            }
        }
        changes
    }
}
