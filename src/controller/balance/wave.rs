//! Turns the plan into the changes that should start now.
//!
//! Nothing is remembered between waves. Running moves count as done, so each plan goes on where the
//! last one was cut off, whichever node makes it.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::Scope;
use super::layout::Layout;
use super::{Step, Usage, Why, rearrange, swap};
use crate::controller::{Change, MAX_CHANGES_PER_REQUEST};
use crate::metadata::{Ailment, BrokerSettings, Duty, Image, Load, Mover, PartitionState};
use crate::protocol::{NodeId, PartitionId};

/// Steps that copy nothing are not held to `balancer.max.moves`, but each ends in a hand-over.
const MAX_FREE_STEPS: usize = 1000;
/// Keeps a wave of swaps well within one request, which would otherwise cut one in half.
const MAX_SWAP_STEPS: usize = 1000;

/// They fit in one request. None once there is nothing to do until a move ends or a node returns.
pub fn next_changes(image: &Image, usage: &Usage, settings: &BrokerSettings) -> Vec<Change> {
    let mut changes = housekeeping(image, usage);
    if changes.len() >= MAX_CHANGES_PER_REQUEST {
        changes.truncate(MAX_CHANGES_PER_REQUEST);
        return changes;
    }
    let mut wave = Wave::new(image, settings.balancer.max_moves);
    let mut layout = Layout::new(image, usage);
    let scope = match settings.balancer.is_enabled {
        true => Scope::All,
        false => Scope::Planned,
    };
    rearrange(&mut layout, settings, scope);
    let mut steps = layout.steps();
    if steps.is_empty() && scope == Scope::All {
        // Half a swap would unbalance the counts, and a later swap may rest on an earlier one.
        swap(&mut layout, settings, &mut |layout, swapped| {
            wave.admit(swapped.iter().filter_map(|&it| layout.step(it)).collect())
        });
    }
    steps.retain(|step| (image.partition(step.id)).is_some_and(|it| !is_doomed(image, usage, it)));
    wave.admit_all_that_fit(steps);
    changes.extend((wave.steps.into_iter()).map(|step| reassignment(step.id, Some(step.to))));
    changes.truncate(MAX_CHANGES_PER_REQUEST);
    changes
}

fn reassignment(id: PartitionId, target: Option<Vec<NodeId>>) -> Change {
    Change::Reassign {
        id,
        target,
        mover: Mover::Balancer,
        may_resize: true,
    }
}

/// Removes the nodes that have been emptied, and calls off the moves that cannot end.
fn housekeeping(image: &Image, usage: &Usage) -> Vec<Change> {
    let is_emptied =
        |&node: &NodeId| image.duty(node) == Duty::Leaving && image.load(node) == Load::default();
    let emptied = image.nodes().map(|node| node.id).filter(is_emptied);
    let doomed = image.moves().filter(|it| is_doomed(image, usage, it.1));
    let cancellations = doomed.map(|(id, _)| reassignment(id, None));
    let removals = emptied.map(|node| Change::RemoveNode { node });
    removals.chain(cancellations).collect()
}

/// Whether the balancer is moving the partition to a node that is gone or full. An operator's move
/// is the operator's to call off, and one to a leaving node gets a new target instead.
fn is_doomed(image: &Image, usage: &Usage, state: &PartitionState) -> bool {
    let is_gone = |node| !image.is_active(node) && !usage.expected_back.contains(&node);
    let is_hopeless = |node| {
        image.duty(node) != Duty::Leaving
            && (is_gone(node) || state.ailment(node) == Some(Ailment::Full))
    };
    // Also one that is in sync: the lead is never passed to a full drive, so the move would not end.
    (state.moving.as_ref())
        .is_some_and(|it| it.mover == Mover::Balancer && it.adding().any(is_hopeless))
}

/// The replicas that a move has added and that are not yet in sync.
fn filling(state: &PartitionState) -> impl Iterator<Item = NodeId> {
    let added = state.moving.iter().flat_map(|moving| moving.adding());
    added.filter(|node| !state.isr.contains(node))
}

struct Wave<'a> {
    image: &'a Image,
    max_moves: u32,
    /// How many moves each node sends or receives a copy for.
    copying: BTreeMap<NodeId, u32>,
    steps: Vec<Step>,
}

impl<'a> Wave<'a> {
    fn new(image: &'a Image, max_moves: u32) -> Self {
        let mut copying = BTreeMap::new();
        for (_, state) in image.moves() {
            // A move that waits for a node that is down loads nobody.
            let receivers = filling(state).filter(|&node| image.is_active(node));
            for node in parties(state, receivers) {
                *copying.entry(node).or_default() += 1;
            }
        }
        Self {
            image,
            max_moves,
            copying,
            steps: Vec::new(),
        }
    }

    fn parties_to(&self, step: &Step) -> BTreeSet<NodeId> {
        let parties = self.image.partition(step.id).map(|state| {
            let nodes = step.to.iter().copied();
            parties(state, nodes.filter(|&it| state.replica_on(it).is_none()))
        });
        parties.unwrap_or_default()
    }

    /// Steps that only reorder wait for the last copy to start, since the plan may change till then.
    fn admit_all_that_fit(&mut self, steps: Vec<Step>) {
        let (mut reorderings, mut has_skipped) = (Vec::new(), false);
        let mut free_steps = 0;
        for step in steps {
            let parties = self.parties_to(&step);
            if step.why == Why::Leaders {
                reorderings.push(step);
            } else if parties.is_empty() && free_steps < MAX_FREE_STEPS {
                free_steps += 1;
                self.steps.push(step);
            } else if !parties.is_empty() && self.reserve(parties.into_iter().collect()) {
                self.steps.push(step);
            } else {
                has_skipped = true;
            }
        }
        if !has_skipped {
            reorderings.truncate(MAX_FREE_STEPS - free_steps);
            self.steps.extend(reorderings);
        }
    }

    /// All of them or none.
    fn admit(&mut self, steps: Vec<Step>) -> bool {
        let is_repeat = |step: &Step| self.steps.iter().any(|it| it.id == step.id);
        let parties = steps.iter().flat_map(|it| self.parties_to(it)).collect();
        let is_admitted = self.steps.len() < MAX_SWAP_STEPS
            && !steps.iter().any(is_repeat)
            && self.reserve(parties);
        if is_admitted {
            self.steps.extend(steps);
        }
        is_admitted
    }

    /// Counts a move for each time that a node is listed, if all have room. An idle node has room
    /// for both halves of a swap even where the limit is one.
    fn reserve(&mut self, nodes: Vec<NodeId>) -> bool {
        let has_room = |node: &NodeId| {
            let more = nodes.iter().filter(|it| *it == node).count() as u32;
            (self.copying.get(node)).is_none_or(|moves| moves + more <= self.max_moves)
        };
        let fits = nodes.iter().all(has_room);
        for node in nodes.into_iter().filter(|_| fits) {
            *self.copying.entry(node).or_default() += 1;
        }
        fits
    }
}

/// The receivers of a copy, and if there are any the leader that sends it.
fn parties(state: &PartitionState, receivers: impl Iterator<Item = NodeId>) -> BTreeSet<NodeId> {
    let mut parties: BTreeSet<_> = receivers.collect();
    if !parties.is_empty() {
        parties.extend(state.leader);
    }
    parties
}
