//! What replicas tell each other and the controller.

use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::NodeId;

/// A change that a leader asks of the controller, by compare-and-set on the partition's revision.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Proposal {
    /// The new in-sync replicas. One that is being added comes with the incarnation that caught
    /// up (KIP-903).
    Isr(Vec<(NodeId, u64)>),
    /// Appends have paused, and the successor may take over.
    HandOver { is_caught_up: bool },
}
