//! Who is in the group. Members change one at a time, and each change makes a snapshot.

use raft::eraftpb::{ConfChange, ConfChangeType};

use super::stored::{MembershipChange, Payload};
use super::{Group, GroupError, node_of};
use crate::storage::archive;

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

    /// The voters, and then the learners.
    pub fn members(&self) -> impl Iterator<Item = u64> {
        self.voters().iter().chain(self.learners()).copied()
    }

    pub fn is_voter(&self, id: u64) -> bool {
        self.voters().contains(&id)
    }

    pub fn is_member(&self, id: u64) -> bool {
        self.is_voter(id) || self.learners().contains(&id)
    }

    /// The other members on the node of `id`.
    pub fn rivals_of(&self, id: u64) -> impl Iterator<Item = u64> {
        (self.members()).filter(move |&other| other != id && node_of(other) == node_of(id))
    }

    /// How much of the log `member` has stored. Only a leader knows.
    pub fn matched(&self, member: u64) -> Option<u64> {
        let progress = self.node.raft.prs().get(member)?;
        self.is_leader().then_some(progress.matched)
    }

    pub fn committed(&self) -> u64 {
        self.node.raft.raft_log.committed
    }

    pub fn can_change_members(&self) -> bool {
        self.proposed().is_some() && !self.node.raft.has_pending_conf()
    }

    /// # Panics
    /// Unless it [`can`](Self::can_change_members).
    pub fn change_members(&mut self, change: MembershipChange, member: u64) {
        assert!(self.can_change_members());
        let payload = archive::encode(&Payload::MembershipV1((change, member)));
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
                MembershipChange::AddLearner | MembershipChange::Demote => {
                    ConfChangeType::AddLearnerNode
                }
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
