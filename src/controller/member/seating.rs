//! How the controller lets nodes into the group and out of it.
//!
//! A node applies by sending heartbeats, and is seated as a learner. One with a new log takes the
//! place of its old self, but only once that has fallen silent, and no node ever has two votes.

use std::time::{Duration, Instant};

use super::message::{Admission, Application, Dismissal};
use super::voters::{self, Presence, Standing, VoterStep};
use super::{Member, Message};
use crate::controller::group::{Group, MembershipChange, is_raft_id_of, node_of};
use crate::metadata::{Duty, NodeStatus};
use crate::protocol::NodeId;

pub const MAX_NODES: usize = 256;
/// A member that is heard this long after a rival for its node id is no echo of a dead process.
const CONTEST_TIME: Duration = Duration::from_secs(5);

impl Member {
    /// Takes the next step, if one is due. `caught_up` is the index that a learner must have.
    pub(super) fn seat_members(&mut self, caught_up: u64, now: Instant) {
        let Some(group) = self.group.as_ref().filter(|it| it.can_change_members()) else {
            return;
        };
        let step = (self.next_removal(group, caught_up, now))
            .or_else(|| self.next_admission(group, now))
            .or_else(|| self.next_voter_step(group, caught_up, now));
        if let Some((group, (change, member))) = self.group.as_mut().zip(step) {
            group.change_members(change, member);
        }
    }

    fn next_removal(
        &self,
        group: &Group,
        caught_up: u64,
        now: Instant,
    ) -> Option<(MembershipChange, u64)> {
        let is_replaced = |&voter: &u64| {
            let mut heirs = group.rivals_of(voter);
            self.is_absent(voter, now)
                && heirs.any(|it| self.is_present(it, now) && group.matched(it) >= Some(caught_up))
        };
        let is_void = |&learner: &u64| {
            let is_rival = |id| id != learner && node_of(id) == node_of(learner);
            let mut applicants = self.attendance.ids().filter(|&id| is_rival(id));
            let has_given_up = group.rivals_of(learner).next().is_some()
                || group.image().node(node_of(learner)).is_none()
                || applicants.any(|id| self.is_present(id, now));
            has_given_up && self.is_absent(learner, now)
        };
        let voter = group.voters().iter().copied().find(is_replaced);
        let member = voter.or_else(|| group.learners().iter().copied().find(is_void))?;
        Some((MembershipChange::Remove, member))
    }

    fn next_admission(&self, group: &Group, now: Instant) -> Option<(MembershipChange, u64)> {
        let is_admitted = |&id: &u64| {
            let is_vacant = |seat| group.is_voter(seat) && self.is_absent(seat, now);
            !group.is_member(id)
                && self.is_present(id, now)
                && group.rivals_of(id).all(is_vacant)
                && has_room(group, node_of(id))
        };
        let applicant = self.attendance.ids().find(is_admitted)?;
        Some((MembershipChange::AddLearner, applicant))
    }

    fn next_voter_step(
        &self,
        group: &Group,
        caught_up: u64,
        now: Instant,
    ) -> Option<(MembershipChange, u64)> {
        let patience = Duration::from_millis(self.settings.voter_replace_ms);
        let standing = |id| {
            let node = group.image().node(node_of(id));
            Standing {
                id,
                is_voter: group.is_voter(id),
                is_leader: id == group.id(),
                rack: node.and_then(|node| node.rack.as_deref()),
                duty: duty_of(group, id),
                is_removed: has_left(group, id),
                presence: match self.attendance.silence(id, now) {
                    _ if self.is_present(id, now) => Presence::Present,
                    silence if silence >= patience => Presence::Lost,
                    _ => Presence::Away,
                },
                is_able: group.matched(id) >= Some(caught_up)
                    && node.is_some_and(|node| node.status != NodeStatus::Stopping)
                    && group.rivals_of(id).next().is_none(),
            }
        };
        let standings: Vec<_> = group.members().map(standing).collect();
        let by_default = if group.charter().founders.len() >= 5 {
            5
        } else {
            3
        };
        let wanted = self.settings.voter_count.unwrap_or(by_default);
        Some(match voters::next_step(&standings, wanted)? {
            VoterStep::Promote(id) => (MembershipChange::Promote, id),
            VoterStep::Demote(id) => (MembershipChange::Demote, id),
        })
    }

    pub(super) fn is_present(&self, id: u64, now: Instant) -> bool {
        let sighting = self.attendance.sighting(id);
        let is_recent = sighting.is_some_and(|it| now - it.last_at < self.sessions.timeout);
        id == self.raft_id || (is_recent && !self.is_absent(id, now))
    }

    /// A member may be neither present nor absent, until this one has listened for long enough.
    fn is_absent(&self, id: u64, now: Instant) -> bool {
        let heard_at = self.attendance.sighting(id).map(|it| it.last_at);
        let is_refused = self.sessions.refused_at(node_of(id)) > heard_at;
        let is_silent = self.attendance.silence(id, now) >= self.sessions.timeout;
        id != self.raft_id && (is_refused || is_silent)
    }

    /// Why the sender of a heartbeat is to stop, if it is.
    pub(super) fn objection_to(&self, id: u64, directory_id: u64) -> Option<Dismissal> {
        let (group, node) = (self.group.as_ref()?, node_of(id));
        // A voter is needed until the others have stored that it is none.
        if group.is_voter(id) || !group.is_voter(self.raft_id) {
            return None;
        }
        if group.image().was_removed(node, directory_id) {
            return Some(Dismissal::Removed);
        }
        let since = self.attendance.sighting(id).filter(|_| group.is_leader());
        let since = since?.first_at;
        let mut rivals = group
            .rivals_of(id)
            .filter_map(|it| self.attendance.sighting(it));
        if rivals.any(|rival| rival.last_at > since + CONTEST_TIME) {
            return Some(Dismissal::IdTaken);
        }
        (!has_room(group, node)).then_some(Dismissal::Full)
    }

    /// Tells a node that is about to join which id it may have.
    pub(super) fn handle_application(&mut self, from: NodeId, it: Application, now: Instant) {
        let admission = self.judge_application(it, now);
        if let (Some(leading), Admission::Granted(node)) = (&mut self.leading, &admission) {
            leading.highest_granted = leading.highest_granted.max(Some(*node));
        }
        self.send(from, Message::Admission(admission));
    }

    fn judge_application(&self, application: Application, now: Instant) -> Admission {
        let Some(group) = &self.group else {
            return Admission::Later;
        };
        let (Some(leading), Some(image)) = (&self.leading, group.proposed()) else {
            let address = self.controller().and_then(|node| self.address_of(node));
            let elsewhere = address.filter(|_| !group.is_leader());
            return elsewhere.map_or(Admission::Later, |it| Admission::Ask(it.to_owned()));
        };
        let taken = group.members().chain(self.attendance.ids()).map(node_of);
        let highest = taken.chain(leading.highest_granted).max();
        let above = highest.and_then(|node| node.0.checked_add(1)).map(NodeId);
        let unused = || above.unwrap_or(NodeId(0)).max(image.unused_node_id());
        let node = application.node.unwrap_or_else(unused);
        let mut seats = group.members().filter(|&id| node_of(id) == node);
        match seats.any(|id| self.is_present(id, now)) {
            true => Admission::Refused(Dismissal::IdTaken),
            false if !has_room(group, node) => Admission::Refused(Dismissal::Full),
            false => Admission::Granted(node),
        }
    }
}

pub fn duty_of(group: &Group, member: u64) -> Duty {
    match has_left(group, member) {
        true => Duty::Leaving,
        false => group.image().duty(node_of(member)),
    }
}

/// Whether the member's node has been removed from the cluster.
fn has_left(group: &Group, member: u64) -> bool {
    let mut removed = group.image().removed_nodes().iter();
    group.image().node(node_of(member)).is_none()
        && removed.any(|it| is_raft_id_of(member, it.id, it.directory_id))
}

fn has_room(group: &Group, node: NodeId) -> bool {
    group.members().count() < MAX_NODES || group.members().any(|id| node_of(id) == node)
}
