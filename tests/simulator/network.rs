//! What lies between the nodes. Control messages are lost, repeated and reordered one by one. A
//! replication connection delivers in order until it breaks, and then loses a suffix each way.

use ringwake::internals::controller::Message;
use ringwake::internals::protocol::NodeId;

use crate::event::{Frame, Input, Micros, SECOND, ShardInput};
use crate::surroundings::{Condition, Surroundings};

/// How long an end takes to give up on a connection that has gone silent.
const SILENCE: Micros = 4 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(usize);

pub struct Network {
    /// By sender, then receiver.
    blocked_until: Vec<Vec<Micros>>,
    connections: Vec<Connection>,
}

struct Connection {
    /// The follower, then the leader.
    ends: [NodeId; 2],
    /// When the latest frame reaches each end.
    last_arrival: [Micros; 2],
    /// Set when it breaks: frames that would arrive from then on never do.
    lost_from: Option<Micros>,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self {
            blocked_until: vec![vec![0; nodes]; nodes],
            connections: Vec::new(),
        }
    }

    pub fn loses(&self, connection: ConnectionId, arrival: Micros) -> bool {
        let lost_from = self.connections[connection.0].lost_from;
        lost_from.is_some_and(|from| from <= arrival)
    }

    /// The unbroken connections whose ends satisfy `is_wanted`.
    pub fn connections(&self, is_wanted: impl Fn([NodeId; 2]) -> bool) -> Vec<ConnectionId> {
        let numbered = self.connections.iter().enumerate();
        let wanted = numbered.filter(|(_, it)| it.lost_from.is_none() && is_wanted(it.ends));
        wanted.map(|(place, _)| ConnectionId(place)).collect()
    }
}

impl Surroundings {
    pub fn send_control(&mut self, from: NodeId, to: NodeId, message: Message) {
        let blocked_for = self.blocked_for(from, to);
        let is_lost = match blocked_for {
            0 => self.is_stormy() && self.random.u8(..100) < self.scenario.lost_messages,
            _ => !self.one_in(8),
        };
        if is_lost {
            return;
        }
        if self.is_stormy() && self.one_in(100) {
            let late = blocked_for + self.random.u64(..2 * SECOND);
            self.tell(to, late, Input::Control(from, message.clone()));
        }
        let delay = blocked_for + self.delay(self.scenario.network_delay);
        self.tell(to, delay, Input::Control(from, message));
    }

    /// What a dial would find, if it gets an answer at all.
    pub fn probe(&mut self, from: NodeId, to: NodeId) -> Option<Condition> {
        let is_reachable = self.blocked_for(from, to) + self.blocked_for(to, from) == 0;
        is_reachable.then(|| self.host(to).condition)
    }

    pub fn dial(&mut self, follower: NodeId, leader: NodeId) -> Option<ConnectionId> {
        (self.probe(follower, leader)? == Condition::Running).then(|| {
            self.network.connections.push(Connection {
                ends: [follower, leader],
                last_arrival: [0; 2],
                lost_from: None,
            });
            ConnectionId(self.network.connections.len() - 1)
        })
    }

    pub fn send_frame(&mut self, id: ConnectionId, from: NodeId, frame: Frame) {
        let connection = &self.network.connections[id.0];
        if connection.lost_from.is_some() {
            return;
        }
        let side = usize::from(connection.ends[0] == from);
        let to = connection.ends[side];
        let delay = self.blocked_for(from, to) + self.delay(self.scenario.network_delay);
        let arrival = &mut self.network.connections[id.0].last_arrival[side];
        *arrival = (self.time + delay).max(*arrival);
        let delay = *arrival - self.time;
        self.tell_shard(to, delay, ShardInput::Frame(id, frame));
    }

    /// Breaks a connection. Its ends find out at different times, so the leader may still be reading
    /// it when the follower has dialled another.
    pub fn sever(&mut self, id: ConnectionId, is_silent: bool) {
        let connection = &mut self.network.connections[id.0];
        if connection.lost_from.is_some() {
            return;
        }
        let in_flight = connection.last_arrival[1].saturating_sub(self.time);
        let grace = self.random.u64(..=2 * in_flight);
        connection.lost_from = Some(self.time + grace);
        let [follower, leader] = connection.ends;
        for (end, earliest) in [(follower, 0), (leader, grace)] {
            let delay = match is_silent {
                true => self.random.u64(..SILENCE),
                false => self.delay(self.scenario.network_delay),
            };
            self.tell_shard(end, earliest + delay, ShardInput::Closed(id));
        }
    }

    /// Blocks one direction. A connection across it stalls, or breaks.
    pub fn block(&mut self, from: NodeId, to: NodeId, span: Micros) {
        let until = &mut self.network.blocked_until[from.0 as usize][to.0 as usize];
        *until = (self.time + span).max(*until);
        let crosses = |ends| ends == [from, to] || ends == [to, from];
        for connection in self.network.connections(crosses) {
            if self.one_in(4) {
                self.sever(connection, true);
            }
        }
    }

    fn blocked_for(&self, from: NodeId, to: NodeId) -> Micros {
        self.network.blocked_until[from.0 as usize][to.0 as usize].saturating_sub(self.time)
    }
}
