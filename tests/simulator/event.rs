//! Everything that can happen, and the agenda that orders it. Time jumps from one event to the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ringwake::internals::controller::{Change, Message};
use ringwake::internals::partition::{Feed, Progress, Rejection, Subscription, ToLeader};
use ringwake::internals::protocol::NodeId;

use crate::clients::{ClientEvent, Produce};
use crate::groups::Call;
use crate::network::ConnectionId;
use crate::node::Entry;
use crate::transactions;

/// A span of simulated time, or a moment counted from the start.
pub type Micros = u64;
pub const MILLISECOND: Micros = 1000;
pub const SECOND: Micros = 1000 * MILLISECOND;

#[derive(Debug)]
pub enum Event {
    /// For the process that was running when this was scheduled, and lost with it.
    Node(NodeId, Life, Input),
    Client(ClientEvent),
    /// The next of the storm's regular faults is due.
    Storm,
    /// A fault, most likely on a node that is in the middle of something.
    Strike(NodeId),
    /// The operator changes something.
    Operate,
    /// A node asks the other replicas of a partition for a batch that it cannot read.
    Borrow(NodeId, Life, usize, Entry),
    Start(NodeId),
    Thaw(NodeId, Life),
    /// See whether the run can move on to its next phase.
    Review,
}

/// Rises whenever a node's process starts or ends.
pub type Life = u32;

/// Rises whenever a process gives up a partition's log, so that work on it does not reach the next.
pub type Tenancy = u32;

#[derive(Debug)]
pub enum Input {
    Control(NodeId, Message),
    MemberAlarm(Micros),
    ControllerWritten,
    Recovered,
    Ask(Vec<Change>),
    /// The shard takes in the next image.
    Adopt,
    /// The balancer has a round, if this is the controller.
    Balance,
    /// The node scrubs, reports what ails its replicas, and sees to their repair.
    Care,
    /// Something has happened to its disk.
    Wake,
    Exit,
    Shard(ShardInput),
}

#[derive(Debug)]
pub enum ShardInput {
    Produce(Produce),
    Group(Box<Call>),
    Transaction(Box<transactions::Message>),
    /// A coordinator may have something due.
    SeatAlarm,
    Alarm(usize, Micros),
    /// A write or sync has completed, unless the log has been cut more often than this since.
    Stored(usize, Tenancy, u32, Progress),
    /// The log's oldest trim or cut has completed.
    Edited(usize, Tenancy),
    /// Another replica's copy is ready to replace a damaged batch.
    Mended(usize, Tenancy, Entry),
    Dial(NodeId),
    /// The link to this leader can take a frame.
    Report(NodeId),
    /// The link to a follower can take a frame.
    Feed(ConnectionId),
    /// The rate for moves allows another feed.
    FeedPaced(ConnectionId),
    PromoteDueSoon(ConnectionId),
    ColdRead(ConnectionId, usize, Feed),
    Frame(ConnectionId, Frame),
    Closed(ConnectionId),
}

#[derive(Debug)]
pub enum Frame {
    Hello { follower: NodeId, incarnation: u64 },
    FromFollower(Vec<(usize, ToLeader)>),
    Rejections(Vec<(usize, Subscription, Rejection)>),
    Feeds(Vec<(usize, Feed, Vec<Entry>)>),
}

/// Of two events at one moment, the one scheduled first comes first.
#[derive(Default)]
pub struct Agenda {
    /// The moment in the high half, and the event's place in the low one.
    order: BinaryHeap<Reverse<u64>>,
    events: Vec<Option<Box<Event>>>,
}

impl Agenda {
    pub fn push(&mut self, at: Micros, event: Event) {
        let at = u32::try_from(at).expect("a run lasts under an hour");
        let key = u64::from(at) << 32 | self.events.len() as u64;
        self.order.push(Reverse(key));
        self.events.push(Some(Box::new(event)));
    }

    pub fn pop(&mut self) -> Option<(Micros, Event)> {
        let Reverse(key) = self.order.pop()?;
        Some((key >> 32, *self.events[key as u32 as usize].take()?))
    }
}
