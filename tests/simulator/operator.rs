//! Whoever runs a changing cluster. In the storm they add, drain and remove nodes and move replicas
//! at whim, and any request may be lost or refused. Afterwards they see their wishes through.

use ringwake::internals::controller::Change;
use ringwake::internals::metadata::{Duty, Mover};
use ringwake::internals::protocol::NodeId;

use crate::event::{Event, Input, MILLISECOND, Micros};
use crate::scenario::{Changes, Harm, pick};
use crate::surroundings::{Presence, Surroundings};

const BETWEEN_REMINDERS: Micros = 500 * MILLISECOND;

#[derive(Clone, Copy, Debug)]
enum Job {
    Join,
    Decommission,
    Maintenance,
    /// Ends a node's maintenance or its decommissioning.
    Recommission,
    Reassign,
    Cancel,
    Resize,
    /// Gives every topic three replicas, as after a lone node has grown.
    Replicate,
    Unpin,
}

const JOBS: [Job; 17] = {
    use Job::*;
    [
        Join,
        Join,
        Decommission,
        Decommission,
        Maintenance,
        Recommission,
        Recommission,
        Reassign,
        Reassign,
        Reassign,
        Reassign,
        Cancel,
        Cancel,
        Resize,
        Resize,
        Replicate,
        Unpin,
    ]
};

pub struct Operator {
    changes: Changes,
    /// By node.
    wishes: Vec<Duty>,
    reminded_at: Micros,
}

impl Operator {
    pub fn new(changes: Changes, around: &mut Surroundings) -> Self {
        around.schedule(0, Event::Operate);
        Self {
            changes,
            wishes: vec![Duty::Regular; around.scenario.nodes.len()],
            reminded_at: 0,
        }
    }

    pub fn act(&mut self, may_lose_voter: bool, around: &mut Surroundings) {
        if !around.is_stormy() {
            return;
        }
        let pause = around.random.u64(..self.changes.between_operations);
        around.schedule(pause, Event::Operate);
        let image = around.audit.image.clone();
        let mut staying: Vec<_> = image.staying_nodes().map(|it| it.id).collect();
        around.random.shuffle(&mut staying);
        let (fewest_replicas, fewest_nodes) = match self.changes.harm {
            Harm::None => (1, 1),
            Harm::Rot => (2, 2),
            Harm::Loss => (2, 3),
        };
        let partition = (around.random).usize(..around.scenario.loaded_partitions());
        let topic = around.scenario.topics[partition].clone();
        let (id, state) = topic.find(&image).expect("it has been made");
        let count = around.random.usize(fewest_replicas..=4).min(staying.len());
        let job = match staying.len() < 3 && around.random.bool() {
            true => Job::Join,
            false => pick(&mut around.random, JOBS),
        };
        around.note(format_args!("the operator's job is {job:?}"));
        let (node, mover) = (staying[0], Mover::Operator);
        let changes = match job {
            Job::Join => {
                if let Some(&spare) = around.nodes_that_are(Presence::Spare).first() {
                    around.enlist(spare);
                }
                return;
            }
            Job::Decommission if may_lose_voter && can_do_without(node, fewest_nodes, around) => {
                around.host(node).may_leave = true;
                vec![self.wish(node, Duty::Leaving)]
            }
            Job::Maintenance if self.wishes[node.0 as usize] == Duty::Regular => {
                vec![self.wish(node, Duty::Maintenance)]
            }
            Job::Recommission => {
                let mut nodes = around.nodes_that_are(Presence::InUse);
                nodes.retain(|&it| image.duty(it) != Duty::Regular);
                let node = around.random.choice(nodes);
                Vec::from_iter(node.map(|node| self.wish(node, Duty::Regular)))
            }
            Job::Reassign if count >= fewest_replicas => {
                let count = match around.random.bool() {
                    true => count,
                    false => (state.destination().len()).clamp(fewest_replicas, staying.len()),
                };
                let target = Some(staying[..count].to_vec());
                around.tempt_fate(node, partition);
                vec![Change::Reassign {
                    id,
                    target,
                    mover,
                    may_resize: true,
                }]
            }
            Job::Cancel => {
                let (moves, target) = (image.moves(), None);
                let cancel = |(id, _)| Change::Reassign {
                    id,
                    target: target.clone(),
                    mover,
                    may_resize: true,
                };
                moves.map(cancel).collect()
            }
            Job::Resize if count >= fewest_replicas => vec![resize(&topic.name, count)],
            Job::Replicate => {
                let thin = (image.topics()).filter(|it| it.replication_factor() < 3);
                thin.map(|it| resize(&it.name, 3)).collect()
            }
            Job::Unpin => vec![Change::Unpin { topic: topic.name }],
            Job::Decommission | Job::Maintenance | Job::Reassign | Job::Resize => return,
        };
        ask(changes, around);
    }

    /// Asks again for the duties that are wished for, and clears what stands in their way.
    pub fn follow_up(&mut self, around: &mut Surroundings) {
        if around.time < self.reminded_at + BETWEEN_REMINDERS {
            return;
        }
        self.reminded_at = around.time;
        let (image, is_calm) = (around.audit.image.clone(), !around.is_stormy());
        let dead = around.nodes_that_are(Presence::Dead);
        for &node in &dead {
            // Some stay long enough to be replaced as voters first.
            if is_calm || around.one_in(6) {
                self.wishes[node.0 as usize] = Duty::Leaving;
            }
        }
        let nodes = || image.nodes().map(|it| it.id);
        let is_leaving = |it: &NodeId| self.wishes[it.0 as usize] == Duty::Leaving;
        let staying = nodes().filter(|it| !is_leaving(it)).count();
        let mut changes = Vec::new();
        if is_calm && staying < nodes().len() {
            for wish in (self.wishes.iter_mut()).filter(|it| **it == Duty::Maintenance) {
                *wish = Duty::Regular;
            }
            for topic in image.topics() {
                if (topic.partitions.iter()).any(|it| it.destination().len() > staying) {
                    changes.push(resize(&topic.name, staying));
                }
            }
        }
        // Force would also give up on a leaving node that is only away.
        let may_force = is_calm && nodes().all(|it| image.is_active(it) || dead.contains(&it));
        let is_stranded = image.partitions().any(|it| it.leader.is_none());
        for node in nodes() {
            let duty = self.wishes[node.0 as usize];
            let force = may_force && is_stranded && dead.contains(&node);
            if force || image.duty(node) != duty {
                changes.push(set_duty(node, duty, force));
            }
        }
        ask(changes, around);
    }

    /// Which of the wishes has yet to come true, if any.
    pub fn shortfall(&self, around: &Surroundings) -> Option<String> {
        let image = &around.audit.image;
        image.nodes().find_map(|node| {
            let (id, place) = (node.id, node.id.0 as usize);
            let wish = self.wishes[place];
            if wish == Duty::Leaving || around.hosts[place].presence != Presence::InUse {
                return Some(format!("node {id} has not been removed"));
            }
            (image.duty(id) != wish).then(|| format!("node {id}'s duty is not {wish:?}"))
        })
    }

    fn wish(&mut self, node: NodeId, duty: Duty) -> Change {
        self.wishes[node.0 as usize] = duty;
        set_duty(node, duty, false)
    }
}

/// Whether so many other nodes are sure to stay.
pub fn can_do_without(node: NodeId, fewest: usize, around: &Surroundings) -> bool {
    let stays = |&id: &NodeId| {
        id != node
            && !around.hosts[id.0 as usize].may_leave
            && around.audit.image.node(id).is_some()
    };
    let in_use = around.nodes_that_are(Presence::InUse);
    in_use.into_iter().filter(stays).count() >= fewest
}

/// Any duty but `Leaving` is forced, so that it calls a decommission off.
fn set_duty(node: NodeId, duty: Duty, may_lose_records: bool) -> Change {
    let force = may_lose_records || duty != Duty::Leaving;
    Change::SetDuty { node, duty, force }
}

fn resize(topic: &str, replicas: usize) -> Change {
    Change::SetReplicationFactor {
        topic: topic.to_owned(),
        replicas: replicas as i16,
    }
}

fn ask(changes: Vec<Change>, around: &mut Surroundings) {
    if !changes.is_empty() {
        let in_use = around.nodes_that_are(Presence::InUse);
        let through = pick(&mut around.random, in_use);
        around.tell(through, 0, Input::Ask(changes));
    }
}
