//! How a node with no log finds its cluster, or founds one.
//!
//! It knocks at every node that it knows of, and adopts the charter that any of them has. Only the
//! given voter with the lowest id founds, and only when every other has said, in one round, that it
//! has no log. So one survivor is enough to keep a second cluster from forming. A charter is shown
//! only once it is stored, so a crash leaves either no group or one that all can join.
//!
//! A starting node also drops its log for the charter of a group that has been rebuilt since.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::lifecycle::Lifecycle;
use super::message::{Greeting, Knock};
use super::{Member, MemberError, Message};
use crate::controller::group::{Charter, Group, draw_raft_id, node_of};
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
    pub(super) fn knock(&mut self, now: Instant) {
        if self.forming.round_ends.is_none_or(|end| now >= end) {
            self.forming.round = self.random.u64(..);
            self.forming.round_ends = Some(now + ROUND);
            self.forming.newcomers.clear();
        }
        (self.others().into_iter()).for_each(|node| self.knock_at(node));
    }

    pub(super) fn knock_at(&mut self, node: NodeId) {
        let round = self.forming.round;
        self.send(node, Message::Knock(Knock { round }));
    }

    pub(super) fn greet(&mut self, node: NodeId, round: u64) {
        let (charter, voters) = match &self.group {
            Some(group) if group.is_stored() => (Some(group.charter().clone()), group.voters()),
            None if self.may_found() => (None, &[][..]),
            _ => return,
        };
        let voters = voters.iter().map(|&id| node_of(id));
        let addresses = voters.filter_map(|it| Some((it, self.address_of(it)?.to_owned())));
        let greeting = Greeting {
            round,
            raft_id: self.raft_id,
            voters: self.config.voters.clone(),
            charter,
            addresses: addresses.collect(),
        };
        self.send(node, Message::Greeting(greeting));
    }

    /// A directory that has been in a cluster is never taken for a new one.
    pub(super) fn may_found(&self) -> bool {
        !self.config.voters.is_empty() && self.config.cluster_id.is_none()
    }

    pub(super) fn handle_greeting(
        &mut self,
        from: NodeId,
        greeting: Greeting,
        now: Instant,
    ) -> Result<(), MemberError> {
        let is_expected = greeting.round == self.forming.round;
        if node_of(greeting.raft_id) != from {
            return Ok(());
        }
        let Some(charter) = greeting.charter else {
            if !is_expected || self.group.is_some() || !self.config.voters.contains(&from) {
                return Ok(());
            }
            return self.meet_newcomer(greeting.raft_id, greeting.voters, now);
        };
        match &self.group {
            None if is_expected => self.found(charter, now)?,
            Some(_) if charter.id() == self.group_id => {}
            Some(group) if charter.recoveries > self.group_id.recoveries => {
                // The shards have acted on metadata that is now void.
                if self.lifecycle.incarnation > 0 {
                    return Err(MemberError::Rebuilt(from));
                }
                // The write's end would be taken for that of the new log. It is greeted again.
                if group.is_writing() {
                    return Ok(());
                }
                tracing::warn!("the controller has been rebuilt; taking the new metadata");
                self.raft_id = draw_raft_id(self.node(), &mut self.random);
                self.lifecycle = Lifecycle::new(now);
                self.void_images.push(group.image().clone());
                self.asking.start_over();
                self.leading = None;
                self.found(charter, now)?;
            }
            _ => return Ok(()),
        }
        self.note_addresses(greeting.addresses, now);
        Ok(())
    }

    fn meet_newcomer(
        &mut self,
        raft_id: u64,
        voters: Vec<NodeId>,
        now: Instant,
    ) -> Result<(), MemberError> {
        let node = node_of(raft_id);
        // Nothing says which of the two is wrong, so both wait for the operator.
        if voters != self.config.voters {
            self.forming.newcomers.remove(&node);
            self.forming.dissenters.insert(node, voters);
            return Ok(());
        }
        self.forming.dissenters.remove(&node);
        self.forming.newcomers.insert(node, raft_id);
        self.found_if_all_have_met(now)
    }

    pub(super) fn found_if_all_have_met(&mut self, now: Instant) -> Result<(), MemberError> {
        let (voters, newcomers) = (&self.config.voters, &self.forming.newcomers);
        if !self.may_found() || voters[0] != self.node() || newcomers.len() + 1 < voters.len() {
            return Ok(());
        }
        let others = newcomers.values().copied();
        let founders: Vec<_> = [self.raft_id].into_iter().chain(others).collect();
        self.found(founders.into(), now)
    }

    fn found(&mut self, charter: Charter, now: Instant) -> Result<(), MemberError> {
        let group = Group::found(self.raft_id, charter, self.random.u64(..))?;
        self.enter(group, now);
        Ok(())
    }
}
