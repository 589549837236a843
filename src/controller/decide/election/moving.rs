//! One partition's move, from its first target to its end.
//!
//! A replica that holds the records goes only when the move ends, and that takes a leader among
//! those that stay. So neither a failure nor a change of mind can drop the only good copies.

use super::Election;
use crate::controller::placement::Slots;
use crate::metadata::{Ailment, Move, Mover, PartitionState, Replica};
use crate::protocol::NodeId;

impl Election<'_> {
    /// Starts a move, or gives the one under way a new target.
    pub fn retarget(&mut self, target: &[NodeId], mover: Mover, slots: &mut Slots) {
        let (image, roles, placed) = (self.image, &mut self.roles, self.placed.to_mut());
        let (origin, was_pinned) = match placed.moving.take() {
            Some(earlier) => (earlier.origin, earlier.was_pinned),
            None => (placed.nodes().collect(), placed.is_pinned),
        };
        let mut replicas = Vec::new();
        for (position, &node) in target.iter().enumerate() {
            replicas.push(placed.replica_on(node).copied().unwrap_or_else(|| {
                roles.incomplete.push(node);
                roles.is_new_epoch |= roles.leader.is_some() && placed.departed.contains(&node);
                slots.take(image, node, position)
            }));
        }
        let is_going = |replica: &&Replica| !target.contains(&replica.node);
        replicas.extend(placed.replicas.iter().filter(is_going));
        placed.replicas = replicas;
        let going = placed.nodes().skip(target.len());
        let abandoned = going.filter(|node| !origin.contains(node)).collect();
        placed.moving = Some(Box::new(Move {
            origin,
            target: target.to_vec(),
            mover,
            abandoned,
            was_pinned,
        }));
    }

    /// A cancellation does not take back an unpinning.
    pub fn set_pinned(&mut self, is_pinned: bool) {
        let placed = self.placed.to_mut();
        placed.is_pinned = is_pinned;
        if let Some(moving) = &mut placed.moving {
            moving.was_pinned &= is_pinned;
        }
    }

    /// Drops the abandoned replicas that are of no more use, and ends the move if it can.
    pub(super) fn advance_move(&mut self) {
        let Some(moving) = &self.placed.moving else {
            return;
        };
        let is_whole = |node: NodeId| self.ailment(node) < Some(Ailment::Damaged);
        let mut sure = self.roles.isr.iter().chain(&self.roles.eligible);
        let has_whole_copy = sure.any(|&node| is_whole(node));
        let is_spare = |node: &NodeId| has_whole_copy && !self.is_candidate(*node);
        let spare: Vec<_> = moving.abandoned.iter().copied().filter(is_spare).collect();

        let is_led_well = |node| self.is_staying(node) && is_whole(node);
        let changes_no_node =
            moving.adding().next().is_none() && moving.removing().count() == spare.len();
        if changes_no_node || (self.roles.leader.is_some_and(is_led_well) && self.is_target_ready())
        {
            let going: Vec<_> = moving.removing().collect();
            self.placed.to_mut().moving = None;
            self.drop_replicas(&going);
        } else if !spare.is_empty() {
            self.drop_replicas(&spare);
        }
    }

    /// Whether the partition is moving, and would be no worse off with its target alone.
    pub(super) fn is_target_ready(&self) -> bool {
        let Some(moving) = &self.placed.moving else {
            return false;
        };
        let isr = &self.roles.isr;
        let in_sync = |nodes: &[NodeId]| nodes.iter().filter(|it| isr.contains(it)).count();
        let configured = self.settings.min_insync_replicas;
        let new_minimum = PartitionState::min_insync_of(moving.target.len(), configured);
        // A partition that takes writes must go on taking them. One that does not may still
        // replace its dead replicas one at a time.
        let for_writes = match isr.len() >= self.minimum() {
            true => new_minimum,
            false => new_minimum.min(isr.len()),
        };
        let for_safety = in_sync(&moving.origin).min(moving.target.len());
        // Below the minimum, a replica outside the ISR may be all that backs up the leader.
        let sure = || self.placed.nodes().filter(|&node| self.is_candidate(node));
        let kept = sure().filter(|node| moving.target.contains(node)).count();
        // The records so far were acknowledged under the old minimum.
        let promised = new_minimum.max(self.minimum().min(moving.target.len()));
        moving.adding().all(|node| isr.contains(&node))
            && kept >= promised.min(sure().count())
            && in_sync(&moving.target) >= for_writes.max(for_safety)
    }

    /// Whether `node` has a replica once any move has ended.
    pub(super) fn is_staying(&self, node: NodeId) -> bool {
        self.placed.destination().any(|it| it == node)
    }

    fn drop_replicas(&mut self, going: &[NodeId]) {
        let stays = |node: &NodeId| !going.contains(node);
        let placed = self.placed.to_mut();
        placed.replicas.retain(|replica| stays(&replica.node));
        // While there is no leader, a node can come and go twice in one epoch.
        placed.departed.retain(stays);
        placed.departed.extend(going);
        if let Some(moving) = &mut placed.moving {
            moving.abandoned.retain(stays);
        }
        self.set_isr(self.roles.isr.iter().copied().filter(stays).collect());
        let roles = &mut self.roles;
        roles.eligible.retain(stays);
        roles.uncertain.retain(|it| stays(&it.node));
        roles.incomplete.retain(stays);
        roles.ailing.retain(|it| stays(&it.0));
    }
}
