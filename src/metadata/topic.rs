//! A topic and its partitions. [`PartitionState`] and [`Replica`] are stored, so their layouts
//! are fixed.

use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use super::Overrides;
use crate::protocol::{LeaderEpoch, NodeId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    /// The settings given to this topic itself.
    pub overrides: Overrides,
    pub partitions: imbl::Vector<PartitionState>,
}

impl Topic {
    /// librdkafka rejects a whole Metadata reply that has a topic with more.
    pub const MAX_PARTITIONS: usize = 100_000;

    pub fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn partition_count(&self) -> i32 {
        self.partitions.len() as i32
    }

    /// How many replicas its first partition has, and so how many a new one gets.
    pub fn replication_factor(&self) -> usize {
        self.partition(0).map_or(0, |first| first.replicas.len())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct PartitionState {
    /// The first is the preferred leader.
    pub replicas: Vec<Replica>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// The in-sync replicas.
    pub isr: Vec<NodeId>,
    /// Replicas outside the ISR that still hold every committed record (KIP-966).
    pub eligible: Vec<NodeId>,
    /// Counts this partition's changes, for compare-and-set.
    pub revision: u32,
}

impl PartitionState {
    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Replica {
    pub node: NodeId,
    /// Picks the shard, modulo however many the node runs.
    pub slot: u32,
}
