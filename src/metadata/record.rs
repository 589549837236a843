//! The changes an image can undergo. The controller's log holds these, and a snapshot is the
//! list of them that builds an image from nothing.
//!
//! An rkyv layout cannot grow. Every variant is stored boxed, so all have one size, and a new
//! one at the end leaves older files readable. Never change or reorder a variant.

use rkyv::with::AsBox;
use rkyv::{Archive, Deserialize, Serialize};

use super::{Node, PartitionState, SlotCounters};
use crate::protocol::{NodeId, PartitionId, ProducerId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Record {
    Cluster(#[rkyv(with = AsBox)] ClusterIdentity),
    /// Replaces all cluster-wide settings.
    ClusterSettings(#[rkyv(with = AsBox)] Vec<(String, String)>),
    /// Adds a node or replaces what is known of it.
    Node(#[rkyv(with = AsBox)] Node),
    Slots(#[rkyv(with = AsBox)] (NodeId, SlotCounters)),
    /// Starts a new epoch in every partition that the node leads.
    LeadershipRenewed(#[rkyv(with = AsBox)] NodeId),
    /// Adds a topic by id and name, with no partitions yet.
    TopicCreated(#[rkyv(with = AsBox)] (TopicId, String)),
    /// Replaces all of a topic's own settings.
    TopicSettings(#[rkyv(with = AsBox)] (TopicId, Vec<(String, String)>)),
    TopicRemoved(#[rkyv(with = AsBox)] TopicId),
    /// Adds partitions after a topic's last.
    PartitionsAdded(#[rkyv(with = AsBox)] (TopicId, Vec<PartitionState>)),
    PartitionChanged(#[rkyv(with = AsBox)] (PartitionId, PartitionState)),
    /// Every producer id below this one has been given out.
    NextProducerId(#[rkyv(with = AsBox)] ProducerId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ClusterIdentity {
    pub id: String,
    /// The newest formats that nodes may write.
    pub format_version: u16,
}
