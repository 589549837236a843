//! One consumer group, of either protocol, whose members come, go and commit while its coordinator
//! fails over.

mod audit;
mod member;

use std::convert::Infallible;

use ringwake::internals::controller::{Change, Layout, NewTopic};
use ringwake::internals::group::{Caller, Coordinator, Request, Response};
use ringwake::internals::protocol::LeaderEpoch;

pub use self::audit::GroupAudit;
use self::audit::Purpose;
use self::member::Member;
use crate::clients::ClientEvent;
use crate::event::{Event, Micros};
use crate::node::{Node, Seat, Shard, Simulated};
use crate::surroundings::Surroundings;
use crate::transactions::Waiter;

/// What the group shares out. In a steady cluster no node stores it.
pub const TOPIC: &str = "shared";
pub const PARTITIONS: i32 = 5;

pub type Groups = Coordinator<Asker>;

pub enum Asker {
    Member(Ticket),
    /// On a transaction's behalf.
    Other(Waiter),
}

#[derive(Debug)]
pub struct Ticket {
    member: usize,
    /// Numbers the member's requests.
    call: u32,
    sent_at: Micros,
    purpose: Purpose,
}

#[derive(Debug)]
pub struct Call {
    request: Request,
    caller: Caller,
    ticket: Ticket,
}

#[derive(Debug)]
pub enum GroupEvent {
    /// A member sends its next request, unless it has begun a later call than this.
    Wake(usize, u32),
    Reply(usize, u32, Response),
}

pub struct Group {
    members: Vec<Member>,
}

impl Group {
    pub fn topic_creation() -> Change {
        Change::CreateTopic(NewTopic {
            name: TOPIC.into(),
            layout: Layout::Even {
                partitions: PARTITIONS,
                replicas: 1,
            },
            settings: Vec::new(),
        })
    }

    pub fn new(around: &mut Surroundings) -> Self {
        let (size, is_classic) = (around.random.usize(2..=3), around.random.bool());
        let members = (0..size).map(|place| Member::new(place, is_classic, around));
        Self {
            members: members.collect(),
        }
    }

    pub fn handle(&mut self, event: GroupEvent, nodes: &[Node], around: &mut Surroundings) {
        match event {
            GroupEvent::Wake(member, call) => self.members[member].wake(call, nodes, around),
            GroupEvent::Reply(member, call, response) => {
                self.members[member].handle_reply(call, response, around)
            }
        }
    }

    /// What it still lacks to be whole again, if anything.
    pub fn shortfall(&self) -> Option<&'static str> {
        let mut owned: Vec<_> = self.members.iter().flat_map(Member::owned).collect();
        owned.sort_unstable();
        if !owned.into_iter().eq(0..PARTITIONS) {
            return Some("the group has not shared out its partitions");
        }
        let is_served = self.members.iter().all(Member::is_served);
        (!is_served).then_some("a member has not committed and read back its offsets")
    }
}

impl Call {
    pub fn arrive(mut self, shard: &mut Shard, around: &mut Surroundings) {
        let request = (self.request, self.caller);
        match shard.admit::<Groups>(&request) {
            Ok(epoch) => {
                around.audit.group.handle(&mut self.ticket.purpose, epoch);
                shard.coordinate::<Groups>(request, Asker::Member(self.ticket), around);
            }
            Err(code) => (self.ticket).answer(request.0.refusal(code, request.1.version), around),
        }
    }
}

impl Ticket {
    fn answer(self, response: Response, around: &mut Surroundings) {
        if !(around.is_stormy() && around.one_in(30)) {
            let delay = around.delay(around.scenario.network_delay);
            let reply = GroupEvent::Reply(self.member, self.call, response);
            around.schedule(delay, Event::Client(ClientEvent::Group(reply)));
        }
    }
}

impl Simulated for Groups {
    fn seat(shard: &mut Shard) -> &mut Option<Seat<Self>> {
        &mut shard.groups
    }

    fn deliver(asker: Asker, response: Response, epoch: LeaderEpoch, around: &mut Surroundings) {
        let ticket = match asker {
            Asker::Member(ticket) => ticket,
            Asker::Other(waiter) => return waiter.hear_groups(response, around),
        };
        let audit = &mut around.audit;
        if let Some(what) = audit.group.check(&ticket, &response, (epoch, around.time)) {
            audit.count(what);
        }
        ticket.answer(response, around);
    }

    fn start(errand: Infallible, _: LeaderEpoch, _: &mut Shard, _: &mut Surroundings) {
        match errand {}
    }
}
