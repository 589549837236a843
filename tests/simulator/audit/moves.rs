//! What one revision of a partition may do to the one before, and a count of what they have done.

use ringwake::internals::metadata::{Ailment, Duty, Mover, PartitionState};
use ringwake::internals::protocol::NodeId;

use super::Audit;
use crate::surroundings::Surroundings;

/// The replicas that the controller believes to have every committed batch that was synced.
pub fn candidates(state: &PartitionState) -> impl Iterator<Item = NodeId> {
    let uncertain = state.uncertain.iter().map(|it| it.node);
    (state.isr.iter().chain(&state.eligible).copied()).chain(uncertain)
}

impl Surroundings {
    pub(super) fn observe_revision(
        &mut self,
        place: usize,
        before: &PartitionState,
        after: &PartitionState,
    ) {
        for &node in after.isr.iter().filter(|&&it| after.leader != Some(it)) {
            assert!(
                after.ailment(node) < Some(Ailment::Damaged),
                "t{place}: node {node} is in sync, though its replica cannot be read"
            );
        }
        let is_dropped = |it: NodeId| after.replica_on(it).is_none();
        let harmed = &mut self.audit.partitions[place].harmed;
        // One revision can write a replica off and drop it, and then shows only the drop.
        let ruins: Vec<_> = harmed.extract_if(.., |&it| is_dropped(it)).collect();
        let is_written_off = |it: &NodeId| after.incomplete.contains(it) || ruins.contains(it);
        if after.revision == before.revision + 1 && candidates(before).any(is_dropped) {
            let had = candidates(before).filter(|it| !is_written_off(it)).count();
            let (has, needs) = (
                candidates(after).count(),
                self.scenario.copies(place, after),
            );
            assert!(
                has >= had.min(needs),
                "t{place}: a move leaves {has} of {had} sure copies, below the minimum of {needs}"
            );
        }
        let audit = &mut self.audit;
        for node in candidates(before).filter(is_written_off) {
            for entry in &audit.partitions[place].lineage {
                audit.fates[entry.append].written_off.push(node);
            }
        }
        audit.count_moves(before, after);
        audit.count_ailments(before, after);
        if before.moving != after.moving && place < self.scenario.loaded_partitions() {
            let nodes: Vec<_> = after.nodes().collect();
            let node = self.random.choice(nodes).expect("it has a replica");
            self.tempt_fate(node, place);
        }
    }
}

impl Audit {
    pub fn note_harm(&mut self, place: usize, node: NodeId) {
        self.partitions[place].harmed.insert(node);
    }

    fn count_moves(&mut self, before: &PartitionState, after: &PartitionState) {
        let is_resting = |it| self.image.duty(it) == Duty::Maintenance;
        if before.leader.is_some_and(is_resting) && after.leader == before.successor {
            self.count("hand-overs for maintenance");
        }
        let Some(moving) = &before.moving else {
            return;
        };
        if before.leader.is_some_and(|it| !after.isr.contains(&it)) && after.moving.is_some() {
            self.count("leaders lost during a move");
        }
        if let Some(next) = &after.moving {
            if next.target != moving.target && next.target != next.origin {
                self.count("retargeted moves");
            }
        } else if after.nodes().eq(moving.origin.iter().copied()) {
            self.count("cancelled moves");
        } else {
            self.count(match moving.mover {
                Mover::Balancer => "moves by the balancer",
                Mover::Operator => "moves by the operator",
            });
            if after.replicas.len() > moving.origin.len() {
                self.count("raised replication factors");
            } else if after.replicas.len() < moving.origin.len() {
                self.count("lowered replication factors");
            }
        }
    }

    fn count_ailments(&mut self, before: &PartitionState, after: &PartitionState) {
        for &(node, ailment) in &before.ailing {
            if after.replica_on(node).is_some() && after.ailment(node).is_none() {
                self.count(match ailment {
                    Ailment::Full => "full replicas relieved",
                    Ailment::Damaged => "damaged replicas healed",
                    Ailment::Offline => "offline replicas refilled",
                });
            }
        }
        let damaged = after.ailing.iter().filter(|it| it.1 == Ailment::Damaged);
        if before.ailing != after.ailing && damaged.count() > 1 {
            self.count("two damaged replicas at once");
        }
    }
}
