//! When a leader has to give way, and to whom.

use super::Election;
use crate::metadata::{Ailment, Duty};
use crate::protocol::NodeId;

impl Election<'_> {
    /// Starts the hand-over that is due, if one is, and drops one that is not due if its
    /// successor is no longer fit to lead.
    pub(super) fn choose_successor<B: Ord>(&mut self, burden: impl Fn(NodeId) -> B) {
        let Some(leader) = self.roles.leader else {
            return;
        };
        let due = || self.due_successors(leader);
        let best = due().min_by_key(|&node| (self.rank(node), burden(node)));
        let is_as_good = |&named: &NodeId| match best {
            Some(best) => due().any(|it| it == named) && self.rank(named) <= self.rank(best),
            None => self.reluctance(named) == (None, false),
        };
        self.roles.successor = self.roles.successor.filter(is_as_good).or(best);
    }

    /// Whether a hand-over is due and not under way, as after one that failed.
    pub fn owes_hand_over(&self) -> bool {
        let is_due = |leader| self.due_successors(leader).next().is_some();
        self.roles.successor.is_none() && self.roles.leader.is_some_and(is_due)
    }

    /// Of replicas that hold the same records, the lowest leads.
    pub(super) fn rank(&self, node: NodeId) -> impl Ord + use<> {
        (self.reluctance(node), !self.is_staying(node))
    }

    /// The in-sync followers that ought to lead in place of `leader`.
    fn due_successors(&self, leader: NodeId) -> impl Iterator<Item = NodeId> {
        let is_stopping = !self.image.is_active(leader);
        let holds_up_move = !self.is_staying(leader) && self.is_target_ready();
        let own = self.reluctance(leader);
        let is_follower = move |node: &NodeId| *node != leader && self.roles.isr.contains(node);
        (self.placed.nodes().filter(is_follower)).filter(move |&node| {
            // A move waits for room on a full drive, since ending it there would stop writes.
            let ends_move = holds_up_move && self.is_staying(node) && self.ailment(node) <= own.0;
            is_stopping || ends_move || self.reluctance(node) < own
        })
    }

    fn reluctance(&self, node: NodeId) -> (Option<Ailment>, bool) {
        (self.ailment(node), self.image.duty(node) != Duty::Regular)
    }
}
