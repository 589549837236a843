//! What tells one group from another, and a member from the earlier selves of its node.

use fastrand::Rng;
use rkyv::{Archive, Deserialize, Serialize};

use crate::protocol::NodeId;

/// A node id is never negative, which leaves this many bits to tell its logs apart.
const LOG_BITS: u32 = 33;
/// Marks an id that was drawn, and not derived from a directory's.
const DRAWN: u64 = 1 << 32;

/// How a group began. Every member's log starts from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Charter {
    /// The Raft ids of the first voters.
    pub founders: Vec<u64>,
    /// How often the cluster's controller had been rebuilt after a disaster, this time included.
    pub recoveries: u32,
}

/// A charter in short. Of two groups in one cluster, that with more recoveries holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct GroupId {
    pub recoveries: u32,
    pub hash: u64,
}

impl Charter {
    pub fn id(&self) -> GroupId {
        let founders = self.founders.iter();
        GroupId {
            recoveries: self.recoveries,
            hash: founders.fold(0, |hash, id| Rng::with_seed(hash ^ id).u64(..)),
        }
    }
}

/// Of a cluster's first group.
impl From<Vec<u64>> for Charter {
    fn from(founders: Vec<u64>) -> Self {
        Self {
            founders,
            recoveries: 0,
        }
    }
}

/// A node's name in Raft, for the first log of a data directory.
pub fn raft_id(node: NodeId, directory_id: u64) -> u64 {
    let folded = (directory_id ^ (directory_id >> 32)) % DRAWN;
    ((node.0 as u64) << LOG_BITS) | folded.max(1)
}

/// For any later log. A member that has forgotten its votes must not pass for its old self.
pub fn draw_raft_id(node: NodeId, random: &mut Rng) -> u64 {
    ((node.0 as u64) << LOG_BITS) | DRAWN | random.u64(..DRAWN)
}

/// Whether `id` can be that of a log in this directory.
pub fn is_raft_id_of(id: u64, node: NodeId, directory_id: u64) -> bool {
    id == raft_id(node, directory_id) || (id & DRAWN != 0 && node_of(id) == node)
}

pub fn node_of(raft_id: u64) -> NodeId {
    NodeId((raft_id >> LOG_BITS) as i32)
}
