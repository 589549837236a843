//! Who is in the group, and how a node with a new data directory takes the place of its old self.
//!
//! It joins as a learner. Once it has the log, the old voter is removed and then the learner is
//! promoted, so no node ever has two votes. Each step follows from the members alone, and any
//! leader can carry on where the last one stopped.

use raft::eraftpb::{ConfChange, ConfChangeType};

use super::stored::{MembershipChange, Payload};
use super::{Group, GroupError};
use crate::protocol::NodeId;
use crate::storage::archive;

/// A node id is never negative, which leaves this many bits to tell its directories apart.
const DIRECTORY_BITS: u32 = 33;

/// A node's name in Raft, which lasts as long as its data directory.
pub fn raft_id(node: NodeId, directory_id: u64) -> u64 {
    let folded = (directory_id ^ (directory_id >> DIRECTORY_BITS)) % (1 << DIRECTORY_BITS);
    ((node.0 as u64) << DIRECTORY_BITS) | folded.max(1)
}

pub fn node_of(raft_id: u64) -> NodeId {
    NodeId((raft_id >> DIRECTORY_BITS) as i32)
}

impl Group {
    pub fn id(&self) -> u64 {
        self.node.raft.id
    }

    pub fn voters(&self) -> &[u64] {
        &self.node.store().members().voters
    }

    pub fn learners(&self) -> &[u64] {
        &self.node.store().members().learners
    }

    /// How much of the log `member` has stored. Only a leader knows.
    pub fn matched(&self, member: u64) -> Option<u64> {
        let progress = self.node.raft.prs().get(member)?;
        self.is_leader().then_some(progress.matched)
    }

    pub fn committed(&self) -> u64 {
        self.node.raft.raft_log.committed
    }

    /// Takes the next step, if one is due, towards `member` being its node's voter.
    pub fn seat(&mut self, member: u64) {
        if self.proposed().is_none() || self.node.raft.has_pending_conf() {
            return;
        }
        let on_node = |ids: &[u64]| {
            ids.iter()
                .copied()
                .find(|&id| node_of(id) == node_of(member))
        };
        let is_caught_up = self.matched(member) >= Some(self.committed());
        let step = match (on_node(self.voters()), on_node(self.learners())) {
            (_, Some(stale)) if stale != member => (MembershipChange::Remove, stale),
            (Some(voter), _) if voter == member => return,
            (_, None) => (MembershipChange::AddLearner, member),
            (_, Some(_)) if !is_caught_up => return,
            (Some(old), Some(_)) => (MembershipChange::Remove, old),
            (None, Some(_)) => (MembershipChange::Promote, member),
        };
        let payload = archive::encode(&Payload::MembershipV1(step));
        let proposed = self
            .node
            .propose_conf_change(payload, ConfChange::default());
        proposed.expect("a leader that is not leaving takes every proposal");
    }

    pub(super) fn apply_membership(
        &mut self,
        change: MembershipChange,
        member: u64,
    ) -> Result<(), GroupError> {
        let change = ConfChange {
            node_id: member,
            change_type: match change {
                MembershipChange::AddLearner => ConfChangeType::AddLearnerNode,
                MembershipChange::Promote => ConfChangeType::AddNode,
                MembershipChange::Remove => ConfChangeType::RemoveNode,
            },
            ..ConfChange::default()
        };
        let members = self.node.apply_conf_change(&change);
        let members = members.map_err(|_| GroupError::Inconsistent("it removes its last voter"))?;
        let image = self.applied.clone();
        self.node.mut_store().change_members(image, members);
        Ok(())
    }
}
