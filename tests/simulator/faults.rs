//! What goes wrong during the storm, and what an operator does meanwhile. Every fault ends by itself
//! before the calm.

use ringwake::internals::controller::{Change, Target};
use ringwake::internals::protocol::NodeId;

use crate::clients::ClientEvent;
use crate::event::{Event, Input, MILLISECOND, Micros};
use crate::node::Ending;
use crate::operator;
use crate::scenario::{pick, set};
use crate::surroundings::{Condition, Presence, Surroundings};
use crate::world::World;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerLoss,
    PowerLossEverywhere,
    EmptyDisk,
    Stop,
    Pause,
    StallDisk,
    BreakConnections,
    Isolate,
    /// It hears its peers but they do not hear it, or the reverse.
    IsolateOneWay,
    /// Between it and one peer, in one direction or both.
    CutPath,
    Split,
    Operate,
    FillDisk,
    /// One stored batch is damaged.
    Rot,
    /// The process is killed, and one log loses its last segment.
    LoseLogEnd,
    FailDrive,
    /// For good.
    Die,
}

const WEIGHTS: [(Fault, u32); 13] = [
    (Fault::Kill, 6),
    (Fault::PowerLoss, 4),
    (Fault::PowerLossEverywhere, 1),
    (Fault::EmptyDisk, 3),
    (Fault::Stop, 4),
    (Fault::Pause, 3),
    (Fault::StallDisk, 3),
    (Fault::BreakConnections, 3),
    (Fault::Isolate, 2),
    (Fault::IsolateOneWay, 2),
    (Fault::CutPath, 4),
    (Fault::Split, 1),
    (Fault::Operate, 3),
];

/// A changing cluster has these too. Most find no victim that can be spared.
const HARM_WEIGHTS: [(Fault, u32); 5] = [
    (Fault::FillDisk, 4),
    (Fault::Rot, 12),
    (Fault::LoseLogEnd, 5),
    (Fault::FailDrive, 6),
    (Fault::Die, 10),
];

impl Surroundings {
    /// Shorter than a session, or longer.
    pub fn fault_span(&mut self) -> Micros {
        let longest = pick(&mut self.random, [50, 600, 2000, 3500]) * MILLISECOND;
        let span = self.random.u64(..longest);
        span.min(self.calm_at.saturating_sub(self.time))
    }
}

impl World {
    /// Loads a partition, and strikes while those batches are on their way.
    pub fn storm(&mut self) {
        let around = &mut self.around;
        if !around.is_stormy() {
            return;
        }
        let partition = around.random.usize(..around.scenario.loaded_partitions());
        let in_use = around.nodes_that_are(Presence::InUse);
        let anyone = pick(&mut around.random, in_use);
        let victim = match around.random.u8(..4) {
            0 => self.nodes[anyone.0 as usize].controller(),
            1 => None,
            _ => (around.audit.state(partition)).and_then(|state| state.leader),
        };
        around.schedule(0, Event::Client(ClientEvent::Burst(partition)));
        let window = around.scenario.commit_time();
        let delay = around.random.u64(..window);
        around.schedule(delay, Event::Strike(victim.unwrap_or(anyone)));
        let pause = around.random.u64(..around.scenario.between_faults);
        around.schedule(pause, Event::Storm);
    }

    pub fn strike(&mut self, suggested: NodeId) {
        if !self.around.is_stormy() {
            return;
        }
        let everyone = self.around.scenario.nodes.clone();
        let id = match self.around.one_in(4) {
            true => pick(&mut self.around.random, &everyone),
            false => suggested,
        };
        if self.around.host(id).presence != Presence::InUse {
            return;
        }
        let others: Vec<_> = everyone.iter().copied().filter(|&it| it != id).collect();
        let fault = self.draw_fault();
        let may_be_lost = matches!(fault, Fault::EmptyDisk | Fault::Die) && self.may_lose_node(id);
        let (node, around) = (&mut self.nodes[id.0 as usize], &mut self.around);
        let (span, is_running) = (
            around.fault_span(),
            around.host(id).condition == Condition::Running,
        );
        around.note(format_args!("fault on node {id}: {fault:?} for {span} us"));
        around.audit.count("faults");
        match fault {
            Fault::Kill => node.end(Ending::Kill, around),
            Fault::PowerLoss => node.end(Ending::PowerLoss, around),
            Fault::PowerLossEverywhere => {
                for id in around.nodes_that_are(Presence::InUse) {
                    self.nodes[id.0 as usize].end(Ending::PowerLoss, around);
                }
            }
            // With an empty disk, a node that has just been removed would join again.
            Fault::EmptyDisk if may_be_lost && !around.host(id).may_leave => {
                around.audit.count("emptied disks");
                (0..around.scenario.topics.len()).for_each(|it| around.audit.note_harm(it, id));
                node.end(Ending::EmptiedDisk, around);
            }
            Fault::Stop if is_running && node.is_serving() => node.stop(around),
            Fault::Pause if is_running => {
                let host = around.host(id);
                host.condition = Condition::Paused;
                let thaw = Event::Thaw(id, host.life);
                around.schedule(span, thaw);
            }
            Fault::Die if may_be_lost && operator::can_do_without(id, 2, around) => {
                around.host(id).presence = Presence::Dead;
                node.end(Ending::EmptiedDisk, around);
                around.host(id).condition =
                    pick(&mut around.random, [Condition::Off, Condition::Exited]);
            }
            Fault::EmptyDisk | Fault::Stop | Fault::Pause | Fault::Die => {}
            Fault::FillDisk => {
                around.host(id).disk_full_until = around.time + span;
                around.tell(id, 0, Input::Wake);
            }
            Fault::Rot => self.rot(id),
            Fault::LoseLogEnd => self.lose_log_end(id),
            Fault::FailDrive => self.fail_drive(id),
            Fault::StallDisk => around.host(id).disk_stalled_until = around.time + span,
            Fault::BreakConnections => {
                for connection in around.network.connections(|ends| ends.contains(&id)) {
                    let is_silent = around.one_in(4);
                    around.sever(connection, is_silent);
                }
            }
            Fault::Isolate => block(&[id], &others, span, true, around),
            Fault::IsolateOneWay if around.random.bool() => {
                block(&[id], &others, span, false, around)
            }
            Fault::IsolateOneWay => block(&others, &[id], span, false, around),
            Fault::CutPath => {
                let mut ends = [id, pick(&mut around.random, &others)];
                around.random.shuffle(&mut ends);
                block(&ends[..1], &ends[1..], span, around.random.bool(), around);
            }
            Fault::Split => {
                let (near, far): (Vec<_>, Vec<_>) =
                    everyone.iter().partition(|_| around.random.bool());
                block(&near, &far, span, true, around);
            }
            Fault::Operate => operate(id, around),
        }
    }

    fn draw_fault(&mut self) -> Fault {
        let harms = self
            .around
            .scenario
            .changes
            .map_or(&[][..], |_| &HARM_WEIGHTS);
        let weights = || WEIGHTS.iter().chain(harms);
        let total: u32 = weights().map(|(_, weight)| weight).sum();
        let drawn = self.around.random.usize(..total as usize);
        let tickets = |&(fault, weight)| std::iter::repeat_n(fault, weight as usize);
        weights()
            .flat_map(tickets)
            .nth(drawn)
            .expect("drawn below the total")
    }
}

fn block(from: &[NodeId], to: &[NodeId], span: Micros, both_ways: bool, around: &mut Surroundings) {
    for &from in from {
        for &to in to {
            around.block(from, to, span);
            if both_ways {
                around.block(to, from, span);
            }
        }
    }
}

fn operate(through: NodeId, around: &mut Surroundings) {
    let topics = &around.scenario.topics;
    let topic = &topics[around.random.usize(..topics.len())];
    let change = match around.scenario.changes_minimum {
        true => Change::Configure {
            target: Target::Topic(topic.name.clone()),
            edits: vec![set("min.insync.replicas", around.random.u8(1..=3))],
            replace: false,
        },
        false => Change::BalanceLeaders,
    };
    around.tell(through, 0, Input::Ask(vec![change]));
}
