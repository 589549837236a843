//! How a node with no log finds its cluster, or founds one.
//!
//! It knocks at every voter, and adopts the founders that any of them names. Only the voter with
//! the lowest id founds, and only when every other has said, in one round, that it has no log. So
//! one survivor is enough to keep a second cluster from forming. Founders are named to others only
//! once they are stored, so a crash leaves either no group or one that all can join.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::message::{Greeting, Knock};
use super::{Member, MemberError, Message};
use crate::controller::group::{Group, node_of, raft_id};
use crate::protocol::NodeId;

const ROUND: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Forming {
    round: u64,
    round_ends: Option<Instant>,
    /// The Raft ids of the voters that have no log, in this round.
    newcomers: BTreeMap<NodeId, u64>,
    /// Nodes with no log whose voters are not ours.
    pub dissenters: BTreeMap<NodeId, Vec<NodeId>>,
}

impl Member {
    pub(super) fn raft_id(&self) -> u64 {
        raft_id(self.node(), self.config.directory_id)
    }

    pub(super) fn knock(&mut self, now: Instant) {
        if self.forming.round_ends.is_none_or(|end| now >= end) {
            self.forming.round = self.random.u64(..);
            self.forming.round_ends = Some(now + ROUND);
            self.forming.newcomers.clear();
        }
        let round = self.forming.round;
        for node in self.others() {
            self.send(node, Message::Knock(Knock { round }));
        }
    }

    pub(super) fn handle_knock(&mut self, from: NodeId, Knock { round }: Knock) {
        let founders = match &self.group {
            Some(group) if !group.is_stored() => return,
            Some(group) => group.founders().to_vec(),
            None => Vec::new(),
        };
        let greeting = Greeting {
            round,
            raft_id: self.raft_id(),
            voters: self.config.voters.clone(),
            founders,
        };
        self.send(from, Message::Greeting(greeting));
    }

    pub(super) fn handle_greeting(
        &mut self,
        from: NodeId,
        greeting: Greeting,
    ) -> Result<(), MemberError> {
        let is_expected = self.group.is_none() && greeting.round == self.forming.round;
        if !is_expected || node_of(greeting.raft_id) != from {
            return Ok(());
        }
        if !greeting.founders.is_empty() {
            self.check_founders(&greeting.founders)?;
            return self.found(greeting.founders);
        }
        // Nothing says which of the two is wrong, so both wait for the operator.
        if greeting.voters != self.config.voters {
            self.forming.newcomers.remove(&from);
            self.forming.dissenters.insert(from, greeting.voters);
            return Ok(());
        }
        self.forming.dissenters.remove(&from);
        self.forming.newcomers.insert(from, greeting.raft_id);
        self.found_if_all_have_met()
    }

    pub(super) fn found_if_all_have_met(&mut self) -> Result<(), MemberError> {
        let (voters, newcomers) = (&self.config.voters, &self.forming.newcomers);
        if voters[0] != self.node() || newcomers.len() + 1 < voters.len() {
            return Ok(());
        }
        let others = newcomers.values().copied();
        self.found([self.raft_id()].into_iter().chain(others).collect())
    }

    fn found(&mut self, founders: Vec<u64>) -> Result<(), MemberError> {
        let group = Group::found(self.raft_id(), founders, self.random.u64(..))?;
        self.enter(group);
        Ok(())
    }

    pub(super) fn check_founders(&self, founders: &[u64]) -> Result<(), MemberError> {
        let founded: Vec<_> = founders.iter().map(|&id| node_of(id)).collect();
        let given = self.config.voters.clone();
        match (founded.len(), given.len()) {
            _ if founded == given => Ok(()),
            (1, _) => Err(MemberError::WasAlone),
            (_, 1) => Err(MemberError::WasInCluster(founded)),
            _ => Err(MemberError::OtherVoters { founded, given }),
        }
    }
}
