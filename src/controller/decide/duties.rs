//! What an operator wants of a node: maintenance, or that it leaves and is then removed.

use super::Draft;
use super::election::{Election, Loss};
use crate::controller::placement::{Resizer, Slots};
use crate::controller::{Outcome, Reason, Refusal, Verdict};
use crate::metadata::{
    Ailment, Duty, Image, Mover, Node, NodeStatus, OFFSETS_TOPIC, PartitionState, Record,
    RemovedNode, TRANSACTIONS_TOPIC, is_internal_topic,
};
use crate::protocol::{NodeId, PartitionId};

impl Draft<'_> {
    pub(super) fn set_duty(&mut self, node: NodeId, duty: Duty, force: bool) -> Verdict {
        self.node(node)?;
        let record = Record::Duty((node, duty));
        let mut image = self.image.clone();
        (image.apply(record.clone())).expect("any node may have any duty");
        // Also for a node that is leaving already: it may have died since.
        let stranded = match duty {
            Duty::Leaving => check_departure(&image, node, force)?,
            // A script that restarts each node in turn must not undo a decommission on its way.
            _ if self.image.duty(node) == Duty::Leaving && !force => {
                let message = format!("node {node} is being decommissioned; call that off first");
                return Err(Reason::InvalidRequest.because(message));
            }
            Duty::Regular | Duty::Maintenance => Vec::new(),
        };
        if self.image.duty(node) != duty {
            self.write(record);
        }
        if duty == Duty::Leaving {
            self.shrink_internal_topics();
            let mut resizer = Resizer::new(&image, None);
            for id in stranded {
                self.stage_known(id, |election, slots| give_up(election, &mut resizer, slots));
            }
            self.write_staged();
        }
        self.revise_replicas_on(node, |_| ());
        Ok(Outcome::Done)
    }

    pub(super) fn remove_node(&mut self, id: NodeId) -> Verdict {
        let node = self.node(id)?;
        if self.image.duty(id) != Duty::Leaving {
            let message = format!("node {id} is not leaving; decommission it first");
            return Err(Reason::NodeInUse.because(message));
        }
        let load = self.image.load(id);
        if let held @ 1.. = load.leaders + load.followers {
            let message = format!("node {id} still holds replicas: {held}");
            return Err(Reason::NodeInUse.because(message));
        }
        let before = self.image.clone();
        self.write(Record::NodeRemoved(RemovedNode {
            id,
            directory_id: node.directory_id,
            incarnation: node.incarnation,
        }));
        // Its release and its `--set` values no longer count.
        self.update_identity();
        self.follow_settings(&before);
        Ok(Outcome::Done)
    }

    /// Their replication grew with the cluster unasked, so it must not keep the cluster from
    /// shrinking again.
    fn shrink_internal_topics(&mut self) {
        let image = self.image.clone();
        let count = image.staying_nodes().count();
        for name in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
            let Some(topic) = image.topic(name) else {
                continue;
            };
            let mut resizer = Resizer::new(&image, Some(topic));
            for (id, state) in topic.numbered() {
                if state.destination().len() > count {
                    self.start_move(id, &resizer.resize(state, count));
                }
            }
        }
        self.write_staged();
    }

    fn node(&self, id: NodeId) -> Result<&Node, Refusal> {
        let unknown = || Reason::UnknownNode.because(format!("there is no node {id}"));
        self.image.node(id).ok_or_else(unknown)
    }
}

/// Judges an image in which `node` is leaving, and returns the partitions that `force` gives up.
fn check_departure(image: &Image, node: NodeId, force: bool) -> Result<Vec<PartitionId>, Refusal> {
    let remaining = image.staying_nodes().count();
    if remaining == 0 {
        let message = format!("no node would remain without node {node}; add one first");
        return Err(Reason::TooFewNodes.because(message));
    }
    let mut stranded = Vec::new();
    for topic in image.topics() {
        for (id, state) in topic.numbered() {
            let (name, replicas) = (&topic.name, state.destination().len());
            if replicas > remaining && !is_internal_topic(name) {
                return Err(Reason::TooFewNodes.because(format!(
                    "topic {name} has {replicas} replicas, and the cluster would be down to \
                     {remaining} without node {node}; add a node, or lower the topic's \
                     replication factor"
                )));
            }
            if is_stranded(image, state, node) {
                stranded.push(id);
            }
        }
    }
    let Some(first) = stranded.first() else {
        return Ok(stranded);
    };
    if !force {
        let topic = image.topic_by_id(first.topic).expect("it was just seen");
        return Err(Reason::OnlyCopy.because(format!(
            "partition {} of topic {} has no leader, and only its replica on node {node}, which \
             is down, may have all its records (partitions like this: {}); bring that back, or \
             force the decommission and lose them",
            first.index,
            topic.name,
            stranded.len()
        )));
    }
    if !image.staying_nodes().any(|it| image.is_active(it.id)) {
        let message = "none of the nodes that would remain is active; start one first";
        return Err(Reason::TooFewNodes.because(message));
    }
    Ok(stranded)
}

/// Whether the replica on `node` is gone, and the partition gets no leader without those that are.
fn is_stranded(image: &Image, state: &PartitionState, node: NodeId) -> bool {
    let is_gone = |node: &NodeId| is_gone(image, state, *node);
    if state.leader.is_some() || state.replica_on(node).is_none() || !is_gone(&node) {
        return false;
    }
    // Uncertain replicas wait for each other, and for every eligible one.
    let uncertain = &state.uncertain;
    match state.eligible.is_empty() {
        true => uncertain.is_empty() || uncertain.iter().any(|it| is_gone(&it.node)),
        false => state.eligible.iter().all(is_gone),
    }
}

/// Whether a replica cannot be read, and is not expected back.
fn is_gone(image: &Image, state: &PartitionState, node: NodeId) -> bool {
    let is_down = (image.node(node)).is_some_and(|it| it.status == NodeStatus::Fenced);
    image.duty(node) == Duty::Leaving && (is_down || state.ailment(node) == Some(Ailment::Offline))
}

/// Lets the best replica that is left lead, or with none an empty one on another node.
fn give_up(election: &mut Election<'_>, resizer: &mut Resizer<'_>, slots: &mut Slots) {
    let (image, state) = (election.image, election.state);
    let (gone, left): (Vec<_>, Vec<_>) = state.nodes().partition(|&it| is_gone(image, state, it));
    if left.is_empty() {
        let mut target: Vec<_> = state.destination().collect();
        target[0] = resizer.add_to(&[]);
        election.retarget(&target, Mover::Balancer, slots);
    } else if !(left.iter()).any(|&it| election.is_available(it) || election.is_candidate(it)) {
        // Nobody could lead yet, so there is nothing to gain.
        return;
    }
    for node in gone {
        election.withdraw(node, Loss::Everything);
    }
    if election.roles.uncertain.is_empty() {
        election.elect_uncleanly(true);
    }
}
