//! What the planner is told, and what it answers.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::protocol::{NodeId, PartitionId};

/// What the image does not say. With none of it the planner goes by counts alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The size of each partition's largest replica. One that is not listed counts as empty.
    pub partition_bytes: HashMap<PartitionId, u64>,
    /// What each node's replicas take plus what is free for more, which no move changes. A node
    /// that is not listed is taken to have room, and its disk use is not evened out.
    pub capacity_bytes: BTreeMap<NodeId, u64>,
    /// Fenced nodes that may be back soon, so that moves to them are not yet called off.
    pub expected_back: BTreeSet<NodeId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// At most one for each partition, the most urgent first.
    pub steps: Vec<Step>,
    /// In order of id.
    pub nodes: Vec<NodeOutlook>,
    /// Replicas on leaving nodes that cannot be moved for now.
    pub stranded: Vec<Stranded>,
}

/// One partition's new replicas. Both lists have the preferred leader first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub id: PartitionId,
    /// The target of its move, if one is running.
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
    /// What has to be copied, over all new replicas.
    pub bytes: u64,
    pub why: Why,
}

/// The goal that first called for a step, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    Leaving,
    InternalTopic,
    Racks,
    Replicas,
    Leaders,
    Disk,
}

impl Why {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leaving => "decommission",
            Self::InternalTopic => "internal topic",
            Self::Racks => "racks",
            Self::Replicas => "replicas",
            Self::Leaders => "leaders",
            Self::Disk => "disk use",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeOutlook {
    pub node: NodeId,
    /// Once the running moves have ended.
    pub before: Holding,
    pub after: Holding,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub replicas: u32,
    /// How many of the replicas are preferred leaders.
    pub leaders: u32,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stranded {
    pub id: PartitionId,
    pub node: NodeId,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("the partition has no leader to copy from")]
    NoLeader,
    #[error("every other node has a replica already, or is down, full, leaving or in maintenance")]
    NoDestination,
}
