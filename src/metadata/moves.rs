//! A partition on its way to other nodes. These types are stored, so their layouts are fixed.

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::NodeId;

/// While it lasts, the partition's replicas are the target's, in order, and then those to remove.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Move {
    /// Where the partition last was at rest. A new target leaves this as it is.
    pub origin: Vec<NodeId>,
    /// The preferred leader first. After a cancellation that cannot end at once, the origin.
    pub target: Vec<NodeId>,
    pub mover: Mover,
    /// Replicas that only an earlier target had, kept for now since they hold the records.
    pub abandoned: Vec<NodeId>,
    /// What a cancellation restores.
    pub was_pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum Mover {
    Operator,
    Balancer,
}

impl Move {
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        (self.target.iter().copied()).filter(|node| !self.origin.contains(node))
    }

    pub fn removing(&self) -> impl Iterator<Item = NodeId> {
        let present = self.origin.iter().chain(&self.abandoned).copied();
        present.filter(|node| !self.target.contains(node))
    }
}
