//! A topic and its partitions. All but [`Topic`] are stored, so their layouts are fixed.

use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use super::{Move, Overrides, Partitions};
use crate::protocol::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId};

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
    pub partitions: Partitions,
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

    /// Each partition with its id.
    pub fn numbered(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        let topic = self.id;
        let ids = (0..).map(move |index| PartitionId { topic, index });
        ids.zip(&self.partitions)
    }

    /// How many replicas its first partition has once any move has ended, and so how many a new
    /// one gets.
    pub fn replication_factor(&self) -> usize {
        self.partition(0).map_or(0, |it| it.destination().len())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct PartitionState {
    /// The first is the preferred leader. During a move, the target's and then those to remove.
    pub replicas: Vec<Replica>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// The in-sync replicas. Empty exactly when there is no leader.
    pub isr: Vec<NodeId>,
    /// Replicas outside the ISR that still hold every committed record (KIP-966).
    pub eligible: Vec<NodeId>,
    /// Replicas that would be eligible, had they not perhaps lost unsynced writes.
    pub uncertain: Vec<UncertainReplica>,
    /// Replicas that are new, or have a new disk or known damage, until they are in sync. Those
    /// likely to hold most come first.
    pub incomplete: Vec<NodeId>,
    /// The in-sync follower that the leader is to hand over to.
    pub successor: Option<NodeId>,
    /// Counts this partition's changes, for compare-and-set.
    pub revision: u32,
    pub moving: Option<Box<Move>>,
    /// An operator chose its nodes, so the balancer moves it only off a node that is leaving.
    pub is_pinned: bool,
    /// What nodes have reported of their replicas since they last registered, in order of node.
    pub ailing: Vec<(NodeId, Ailment)>,
    /// The nodes that lost their replica in this leader epoch. Giving one of them a replica again
    /// starts a new epoch, so that nothing the old replica reported counts for the new one.
    pub departed: Vec<NodeId>,
}

/// What keeps a replica from doing all its work, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Ailment {
    /// Its drive has no room for producers. What it holds is whole.
    Full,
    /// Part of its log cannot be read.
    Damaged,
    /// Its drive has failed or is missing.
    Offline,
}

impl PartitionState {
    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone {
        self.replicas.iter().map(|replica| replica.node)
    }

    /// Its nodes once any move has ended, the preferred leader first.
    pub fn destination(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone {
        let count = (self.moving.as_ref()).map_or(self.replicas.len(), |it| it.target.len());
        self.nodes().take(count)
    }

    pub fn ailment(&self, node: NodeId) -> Option<Ailment> {
        let found = self.ailing.iter().find(|it| it.0 == node)?;
        Some(found.1)
    }

    /// Whether it has a leader, and a replica out of sync that a move is not just filling.
    pub fn is_under_replicated(&self) -> bool {
        let is_new = |node| (self.moving.iter()).any(|it| !it.origin.contains(&node));
        let is_missed = |node| !self.isr.contains(&node) && !is_new(node);
        self.leader.is_some() && self.nodes().any(is_missed)
    }

    /// How many replicas must be in sync for anything to be committed, where `configured` is the
    /// topic's `min.insync.replicas` unless that is left at its default.
    ///
    /// A move changes this only as it ends, so writes never wait for new replicas to fill. The
    /// leader and the controller must both go by it, or eligible replicas would miss records.
    pub fn min_insync_replicas(&self, configured: Option<usize>) -> usize {
        let replicas = (self.moving.as_ref()).map_or(self.replicas.len(), |it| it.origin.len());
        Self::min_insync_of(replicas, configured)
    }

    /// The same for a partition at rest with so many replicas.
    pub fn min_insync_of(replicas: usize, configured: Option<usize>) -> usize {
        let default = if replicas >= 3 { 2 } else { 1 };
        configured.unwrap_or(default).min(replicas)
    }

    pub fn preferred_leader(&self) -> Option<NodeId> {
        Some(self.replicas.first()?.node)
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
            ailing: self.ailing.clone(),
        }
    }

    pub(crate) fn assume(&mut self, roles: &Roles) {
        self.leader = roles.leader;
        self.leader_epoch.0 += i32::from(roles.is_new_epoch);
        self.isr.clone_from(&roles.isr);
        self.eligible.clone_from(&roles.eligible);
        self.uncertain.clone_from(&roles.uncertain);
        self.incomplete.clone_from(&roles.incomplete);
        self.successor = roles.successor;
        self.ailing.clone_from(&roles.ailing);
        if roles.is_new_epoch {
            self.departed.clear();
        }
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
    pub ailing: Vec<(NodeId, Ailment)>,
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
