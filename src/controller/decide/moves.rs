//! Asking for moves: a partition's new nodes, or a topic's new replication factor.

use super::Draft;
use super::election::Election;
use crate::controller::placement::{Resizer, Slots};
use crate::controller::{Outcome, Reason, Refusal, Verdict};
use crate::metadata::{Duty, Image, Mover, PartitionState, is_internal_topic};
use crate::protocol::{NodeId, PartitionId};

impl Draft<'_> {
    pub(super) fn reassign(
        &mut self,
        id: PartitionId,
        target: Option<&[NodeId]>,
        mover: Mover,
        may_resize: bool,
    ) -> Verdict {
        self.stage(id, |election, slots| {
            let (image, state) = (election.image, election.state);
            if mover == Mover::Balancer {
                check_balancer_may(image, id, state, target)?;
            }
            let Some(target) = target else {
                return cancel(election, mover, slots);
            };
            let present = state.destination().len();
            if !may_resize && target.len() != present {
                return Err(Reason::InvalidReplicationFactor.because(format!(
                    "the request forbids changing the replication factor from {present} to {}",
                    target.len()
                )));
            }
            check_nodes(image, target, |node| state.replica_on(node).is_some())?;
            check_growth(election, target.len())?;
            election.retarget(target, mover, slots);
            if mover == Mover::Operator {
                election.set_pinned(true);
            }
            Ok(())
        })
    }

    pub(super) fn set_replication_factor(&mut self, name: &str, replicas: i16) -> Verdict {
        let topic = self.topic(name)?.clone();
        let nodes = self.image.staying_nodes().count();
        let Some(count) = usize::try_from(replicas)
            .ok()
            .filter(|it| (1..=nodes).contains(it))
        else {
            return Err(Reason::InvalidReplicationFactor.because(format!(
                "the replication factor must be from 1 to {nodes}, the number of nodes that are \
                 not leaving, and not {replicas}"
            )));
        };
        let image = self.image.clone();
        let mut resizer = Resizer::new(&image, Some(&topic));
        for (id, state) in topic.numbered() {
            if state.destination().len() != count {
                self.start_move(id, &resizer.resize(state, count));
            }
        }
        Ok(Outcome::Done)
    }

    pub(super) fn unpin(&mut self, name: &str) -> Verdict {
        let topic = self.topic(name)?.clone();
        for (id, _) in topic.numbered().filter(|(_, state)| state.is_pinned) {
            self.stage_known(id, |election, _| election.set_pinned(false));
        }
        Ok(Outcome::Done)
    }

    /// A move that follows from an operator's request, to nodes that the controller chose.
    pub(super) fn start_move(&mut self, id: PartitionId, target: &[NodeId]) {
        self.stage_known(id, |election, slots| {
            election.retarget(target, Mover::Operator, slots)
        });
    }
}

/// Checks the nodes that a partition is assigned to by name.
pub(super) fn check_nodes(
    image: &Image,
    nodes: &[NodeId],
    has_replica: impl Fn(NodeId) -> bool,
) -> Result<(), Refusal> {
    let invalid = |message: String| Err(Reason::InvalidAssignment.because(message));
    if nodes.is_empty() {
        return invalid("a partition needs at least one replica".to_owned());
    }
    for (position, &node) in nodes.iter().enumerate() {
        if image.node(node).is_none() {
            return invalid(format!("there is no node {node}"));
        }
        // The earlier nodes exist and are distinct, so they are few.
        if nodes[..position].contains(&node) {
            return invalid(format!("a partition is assigned to node {node} twice"));
        }
        if image.duty(node) == Duty::Leaving && !has_replica(node) {
            return invalid(format!("node {node} is leaving, and takes no new replicas"));
        }
    }
    Ok(())
}

/// With more replicas than nodes that stay, a decommission could never end. Internal topics are
/// shrunk to fit.
fn check_growth(election: &Election<'_>, replicas: usize) -> Result<(), Refusal> {
    let (image, id) = (election.image, election.id);
    let staying = image.staying_nodes().count();
    if replicas > staying.max(election.state.destination().len()) && !is_internal(image, id) {
        return Err(Reason::InvalidReplicationFactor.because(format!(
            "the partition would have {replicas} replicas, and the cluster is shrinking to \
             {staying}; add a node, or call a decommission off"
        )));
    }
    Ok(())
}

fn is_internal(image: &Image, id: PartitionId) -> bool {
    (image.topic_by_id(id.topic)).is_some_and(|it| is_internal_topic(&it.name))
}

fn cancel(election: &mut Election<'_>, mover: Mover, slots: &mut Slots) -> Result<(), Refusal> {
    let state = election.state;
    let Some(moving) = &state.moving else {
        return Err(Reason::NotMoving.because("the partition is not moving"));
    };
    let has_records = |node: &NodeId| election.is_candidate(*node);
    let holder = state.nodes().find(has_records);
    if let Some(holder) = holder.filter(|_| !moving.origin.iter().any(has_records)) {
        return Err(Reason::InvalidAssignment.because(format!(
            "cannot cancel the move: node {holder} has the records, and none of the original \
             replicas is in sync; wait for one, or assign the partition anew"
        )));
    }
    check_growth(election, moving.origin.len())?;
    election.retarget(&moving.origin, mover, slots);
    election.set_pinned(moving.was_pinned);
    Ok(())
}

/// The balancer plans from an image that may be out of date, so it must not undo what an operator
/// has asked for since.
fn check_balancer_may(
    image: &Image,
    id: PartitionId,
    state: &PartitionState,
    target: Option<&[NodeId]>,
) -> Result<(), Refusal> {
    let refuse = |message| Err(Reason::OperatorsChoice.because(message));
    let is_operators =
        (state.moving.as_ref()).map_or(state.is_pinned, |it| it.mover == Mover::Operator);
    if is_operators && !(state.destination()).any(|node| image.duty(node) == Duty::Leaving) {
        return refuse("an operator has chosen the partition's nodes");
    }
    let Some(target) = target else {
        return Ok(());
    };
    let planned = state.destination().len();
    let settled = state.moving.as_ref().map_or(planned, |it| it.origin.len());
    let is_allowed = match is_internal(image, id) {
        true => target.len() >= planned.min(settled).min(image.staying_nodes().count()),
        false => target.len() == planned,
    };
    match is_allowed {
        true => Ok(()),
        false => refuse("the balancer keeps a partition's number of replicas"),
    }
}
