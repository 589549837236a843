//! A topic and its partitions. All but [`Topic`] are stored, so their layouts are fixed.

use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use super::Overrides;
use crate::protocol::{LeaderEpoch, NodeId, Offset, TopicId};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Whether Kafka keeps the name for itself. Clients treat these apart, so no user may take one.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(
        name,
        OFFSETS_TOPIC | TRANSACTIONS_TOPIC | "__cluster_metadata"
    )
}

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct PartitionState {
    /// The first is the preferred leader.
    pub replicas: Vec<Replica>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// The in-sync replicas. Empty exactly when there is no leader.
    pub isr: Vec<NodeId>,
    /// Replicas outside the ISR that still hold every committed record (KIP-966).
    pub eligible: Vec<NodeId>,
    /// Replicas that would be eligible, had they not perhaps lost unsynced writes.
    pub uncertain: Vec<UncertainReplica>,
    /// Replicas with a new disk or known damage, until they are in sync again.
    pub incomplete: Vec<NodeId>,
    /// The in-sync follower that the leader is to hand over to.
    pub successor: Option<NodeId>,
    /// Counts this partition's changes, for compare-and-set.
    pub revision: u32,
}

impl PartitionState {
    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub fn preferred_leader(&self) -> Option<NodeId> {
        Some(self.replicas.first()?.node)
    }

    /// Whether the preferred leader is in sync, yet no hand-over to it or another is under way.
    pub fn is_misplaced(&self) -> bool {
        let is_ready = |node| self.leader != Some(node) && self.isr.contains(&node);
        self.successor.is_none() && self.preferred_leader().is_some_and(is_ready)
    }

    pub fn roles(&self) -> Roles {
        Roles {
            leader: self.leader,
            is_new_epoch: false,
            isr: self.isr.clone(),
            eligible: self.eligible.clone(),
            uncertain: self.uncertain.clone(),
            incomplete: self.incomplete.clone(),
            successor: self.successor,
        }
    }

    pub(super) fn assume(&mut self, roles: &Roles) {
        self.leader = roles.leader;
        self.leader_epoch.0 += i32::from(roles.is_new_epoch);
        self.isr.clone_from(&roles.isr);
        self.eligible.clone_from(&roles.eligible);
        self.uncertain.clone_from(&roles.uncertain);
        self.incomplete.clone_from(&roles.incomplete);
        self.successor = roles.successor;
        self.revision = self.revision.wrapping_add(1);
    }
}

/// The fields of a [`PartitionState`] that elections and ISR changes set. Nothing here is
/// particular to one partition, so the thousands in a failover share a few of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Roles {
    pub leader: Option<NodeId>,
    /// The leader has just been elected.
    pub is_new_epoch: bool,
    pub isr: Vec<NodeId>,
    pub eligible: Vec<NodeId>,
    pub uncertain: Vec<UncertainReplica>,
    pub incomplete: Vec<NodeId>,
    pub successor: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct UncertainReplica {
    pub node: NodeId,
    /// The last epoch and the end of its log, once it has recovered and said so.
    pub log_end: Option<(LeaderEpoch, Offset)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Replica {
    pub node: NodeId,
    /// Picks the shard, modulo however many the node runs.
    pub slot: u32,
}
