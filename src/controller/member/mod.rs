//! One node's whole part in the controller, with no IO, clock or randomness but its seed.
//!
//! After every input, call [`Member::poll_write`], then drain [`Member::poll_event`]. Inputs may go
//! on while a write is in flight. A single node asks for no timeout and sends no message.

mod asking;
mod attendance;
mod contacts;
mod error;
mod forming;
mod heartbeats;
mod leading;
mod lifecycle;
mod message;
mod seating;
mod sessions;
mod status;
#[cfg(test)]
mod tests;
mod voters;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::asking::{Asking, MAX_OPEN_REQUESTS, Origin};
use self::attendance::Attendance;
use self::contacts::Contacts;
pub use self::error::{MemberError, list as list_nodes};
use self::forming::Forming;
use self::leading::Leading;
use self::lifecycle::Lifecycle;
pub use self::message::{Admission, Application, Dismissal, Message};
pub use self::seating::MAX_NODES;
use self::sessions::Sessions;
pub use self::status::{QuorumStatus, Seat};
use super::group::{
    Group, GroupEvent, GroupId, LogRecord, Write, draw_raft_id, is_raft_id_of, node_of, raft_id,
};
use super::{Reason, Registration, Request, Verdict};
use crate::metadata::{BrokerSettings, Image, NodeSettings};
use crate::protocol::NodeId;

/// Raft's unit of time.
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct MemberConfig {
    pub registration: Registration,
    pub directory_id: u64,
    /// The cluster that the data directory has joined, if any.
    pub cluster_id: Option<String>,
    /// The nodes that found the cluster if none has a log, this one included. Empty for a node
    /// that may only join one.
    pub voters: Vec<NodeId>,
    /// The host has restarted since the node last ran, and the node did not stop cleanly.
    pub may_have_lost_writes: bool,
    pub settings: Arc<NodeSettings>,
    /// Different at each start.
    pub seed: u64,
}

/// The caller's name for a request, which comes back with its verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub enum Event {
    Send(NodeId, Message),
    /// Once: the first image that holds this start. Logs are to be recovered from it.
    Registered {
        incarnation: u64,
        image: Arc<Image>,
    },
    /// Each later image. It comes before the answers that rest on it.
    Applied(Arc<Image>),
    /// Once: the node may serve.
    Activated,
    Answer(Ticket, Vec<Verdict>),
    /// The node may stop.
    HandedOver,
    /// The node has been removed from the cluster, and is to stop. It has nothing to hand over.
    Removed,
    /// The node must stop. The member does nothing more.
    Failed(MemberError),
}

/// How large a change's records may be, given the space on this node's disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub ordinary_bytes: u64,
    pub essential_bytes: u64,
}

impl Room {
    pub fn bytes_for(self, request: &Request) -> u64 {
        match request.is_essential() {
            true => self.essential_bytes,
            false => self.ordinary_bytes,
        }
    }
}

pub struct Member {
    config: MemberConfig,
    random: Rng,
    start_id: u64,
    settings: BrokerSettings,
    room: Room,
    forming: Forming,
    /// `None` while forming.
    group: Option<Group>,
    group_id: GroupId,
    raft_id: u64,
    contacts: Contacts,
    attendance: Attendance,
    sessions: Sessions,
    asking: Asking,
    leading: Option<Leading>,
    lifecycle: Lifecycle,
    /// The last image of each group that it has left for a rebuilt one since it was last active.
    void_images: Vec<Arc<Image>>,
    reported_log_ends: Vec<(u64, u64)>,
    tick_at: Instant,
    heartbeat_at: Instant,
    /// It has failed or been removed.
    has_ended: bool,
    events: VecDeque<Event>,
}

impl Member {
    /// Resumes from what was stored, which is nothing in a new data directory.
    pub fn new(
        mut config: MemberConfig,
        stored: Vec<LogRecord>,
        now: Instant,
    ) -> Result<Self, MemberError> {
        let node = config.registration.node;
        config.voters.sort_unstable();
        config.voters.dedup();
        let may_found = !config.voters.is_empty() && config.cluster_id.is_none();
        if may_found && !config.voters.contains(&node) {
            return Err(MemberError::NotAVoter(node));
        }
        let mut random = Rng::with_seed(config.seed);
        let settings = BrokerSettings::resolve(&config.settings, &Image::default());
        let owner = stored.first().and_then(LogRecord::owner);
        let raft_id = match owner.filter(|&id| is_raft_id_of(id, node, config.directory_id)) {
            Some(id) => id,
            None if config.cluster_id.is_some() => draw_raft_id(node, &mut random),
            None => raft_id(node, config.directory_id),
        };
        let mut member = Self {
            sessions: Sessions::new(session_timeout(&settings)),
            config,
            start_id: random.u64(1..),
            random,
            settings,
            room: Room {
                ordinary_bytes: u64::MAX,
                essential_bytes: u64::MAX,
            },
            forming: Forming::default(),
            group: None,
            group_id: GroupId::default(),
            raft_id,
            contacts: Contacts::default(),
            attendance: Attendance::new(now),
            asking: Asking::default(),
            leading: None,
            lifecycle: Lifecycle::new(now),
            void_images: Vec::new(),
            reported_log_ends: Vec::new(),
            tick_at: now,
            heartbeat_at: now,
            has_ended: false,
            events: VecDeque::new(),
        };
        if stored.is_empty() {
            member.review_contacts(now);
            member.found_if_all_have_met(now)?;
        } else {
            let group = Group::resume(raft_id, stored, member.random.u64(..))?;
            member.enter(group, now);
        }
        Ok(member)
    }

    /// The newest image that this node has applied.
    pub fn image(&self) -> Arc<Image> {
        let group = self.group.as_ref();
        group.map_or_else(Arc::default, |group| group.image().clone())
    }

    pub fn handle_message(&mut self, from: NodeId, message: Message, now: Instant) {
        self.handle(now, |member| member.receive(from, message, now));
    }

    /// `node` refused a connection, so its process is not running.
    pub fn handle_refused(&mut self, node: NodeId, now: Instant) {
        self.handle(now, |member| {
            member.sessions.record_refusal(node, now);
            if member.controller() == Some(node) {
                member.hurry_election();
            }
            Ok(())
        });
    }

    /// `node` turned out to belong to another cluster.
    pub fn handle_foreign(&mut self, node: NodeId, now: Instant) {
        self.handle(now, |member| member.note_foreign(node));
    }

    /// Gets exactly one [`Event::Answer`]: once this node has applied the result, or soon after
    /// `deadline`.
    pub fn handle_request(
        &mut self,
        ticket: Ticket,
        request: Request,
        deadline: Instant,
        now: Instant,
    ) {
        if self.asking.is_full() {
            let message = format!("{MAX_OPEN_REQUESTS} requests are waiting for the controller");
            let verdicts = vec![Err(Reason::NotLeader.because(message)); request.changes.len()];
            return self.emit(Event::Answer(ticket, verdicts));
        }
        self.asking
            .add(Origin::Caller { ticket, deadline }, request);
        self.handle(now, |_| Ok(()));
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let is_idle = self.is_alone() || self.has_ended;
        (!is_idle).then(|| self.tick_at.min(self.heartbeat_at))
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        self.handle(now, |member| {
            if now >= member.tick_at {
                member.tick(now);
            }
            if now >= member.heartbeat_at {
                member.send_heartbeats(now);
            }
            Ok(())
        });
    }

    /// Unlimited until this is first called.
    pub fn set_room(&mut self, room: Room) {
        self.room = room;
    }

    /// The next write, unless one is in flight.
    pub fn poll_write(&mut self, now: Instant) -> Option<Write> {
        let mut write = None;
        // Polling may apply entries, and what they set off may need a write.
        for _ in 0..2 {
            self.handle(now, |member| {
                if let Some(group) = &mut member.group {
                    write = group.poll_write()?.or(write.take());
                }
                Ok(())
            });
        }
        write
    }

    /// The write in flight is durable.
    pub fn handle_written(&mut self, now: Instant) {
        self.handle(now, |member| match &mut member.group {
            Some(group) => Ok(group.handle_written()?),
            None => Ok(()),
        });
    }

    /// The write in flight found the disk full. The next one replaces everything.
    pub fn handle_write_failed(&mut self, now: Instant) {
        self.group.iter_mut().for_each(Group::handle_write_failed);
        // A controller that cannot write cannot fence either.
        self.abdicate(now);
    }

    /// Makes the next write a snapshot that replaces everything.
    pub fn compact(&mut self) {
        self.group.iter_mut().for_each(Group::compact);
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes an input, and then every step that it makes possible.
    fn handle(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> Result<(), MemberError>) {
        if self.has_ended {
            return;
        }
        // Timeouts come every tick, so one that is this late means that the process was paused.
        if now > self.tick_at + self.sessions.timeout / 4 {
            self.sessions.restart_clocks(now);
            self.attendance.restart_clocks(now);
        }
        if let Err(error) = input(self).and_then(|()| self.advance(now)) {
            self.has_ended = true;
            self.emit(Event::Failed(error));
        }
    }

    fn tick(&mut self, now: Instant) {
        self.tick_at = now + TICK;
        self.group.iter_mut().for_each(Group::tick);
        self.forget_silent_applicants(now);
        self.review_contacts(now);
        if self.lifecycle.incarnation == 0 && self.controller().is_none() {
            self.knock(now);
        }
        self.follow_role(now);
        self.review_members(now);
    }

    fn advance(&mut self, now: Instant) -> Result<(), MemberError> {
        self.follow_role(now);
        self.drain_group(now);
        loop {
            self.conclude_requests(now)?;
            self.advance_lifecycle(now)?;
            self.forward_requests(now);
            self.lead(now);
            if !self.drain_group(now) {
                return Ok(());
            }
        }
    }

    /// Whether there was anything to take.
    fn drain_group(&mut self, now: Instant) -> bool {
        let mut has_taken = false;
        while let Some(event) = self.group.as_mut().and_then(Group::poll_event) {
            has_taken = true;
            match event {
                GroupEvent::Send(message) => {
                    self.send(node_of(message.to), Message::Raft((self.group_id, message)));
                }
                GroupEvent::Applied(image) => {
                    self.settings = BrokerSettings::resolve(&self.config.settings, &image);
                    self.sessions.timeout = session_timeout(&self.settings);
                    self.review_contacts(now);
                    // The shards of a node that has been removed stop with the last image it is in.
                    if self.lifecycle.incarnation > 0 && image.node(self.node()).is_some() {
                        self.emit(Event::Applied(image));
                    }
                }
                GroupEvent::Skipped => self.asking.record_skipped_entries(),
                GroupEvent::Receipt(receipt) => self.handle_receipt(receipt),
                GroupEvent::Decided(asker, answer) => self.handle_decided(asker, answer),
            }
        }
        has_taken
    }

    fn receive(&mut self, from: NodeId, message: Message, now: Instant) -> Result<(), MemberError> {
        match message.group_id() {
            _ if from == self.node() => return Ok(()),
            Some(_) if self.group.is_none() => return Ok(()),
            Some(id) if id != self.group_id => return self.handle_other_group(from, id, &message),
            _ => {}
        }
        match message {
            Message::Knock(knock) => self.greet(from, knock.round),
            Message::Greeting(greeting) => self.handle_greeting(from, greeting, now)?,
            Message::Heartbeat((_, heartbeat)) => self.handle_heartbeat(from, heartbeat, now),
            Message::Raft((_, message)) => {
                let group = self.group.as_mut();
                if let Some(group) = group.filter(|_| node_of(message.from) == from) {
                    group.handle_message(message)?;
                }
            }
            Message::Forward((_, forward)) => self.handle_forward(from, forward),
            Message::Reply((_, reply)) => self.handle_reply(reply),
            Message::Dismissal((_, id, dismissal)) if id == self.raft_id => {
                self.handle_dismissal(dismissal)?;
            }
            Message::Application(application) => self.handle_application(from, application, now),
            Message::Dismissal(_) | Message::Admission(_) => {}
        }
        self.sessions.record_message(from, now);
        Ok(())
    }

    /// Whichever of the two has missed a recovery gets the other's greeting.
    fn handle_other_group(
        &mut self,
        from: NodeId,
        theirs: GroupId,
        message: &Message,
    ) -> Result<(), MemberError> {
        match theirs.recoveries.cmp(&self.group_id.recoveries) {
            Ordering::Equal => return self.note_foreign(from),
            _ if !matches!(message, Message::Heartbeat(_)) => {}
            Ordering::Less => self.greet(from, 0),
            Ordering::Greater => self.knock_at(from),
        }
        Ok(())
    }

    /// A starting node gives up once the foreigners leave it no majority.
    fn note_foreign(&mut self, node: NodeId) -> Result<(), MemberError> {
        self.sessions.record_foreign(node);
        let (voters, mut foreigners) = (self.other_voters(), self.sessions.foreigners());
        foreigners.retain(|node| voters.contains(node));
        let is_voter = (self.group.as_ref()).is_some_and(|it| it.is_voter(self.raft_id));
        let is_outnumbered = 2 * foreigners.len() >= (voters.len() + usize::from(is_voter)).max(1);
        match is_outnumbered && self.lifecycle.incarnation == 0 {
            true => Err(MemberError::WrongCluster(foreigners)),
            false => Ok(()),
        }
    }

    fn enter(&mut self, group: Group, now: Instant) {
        self.group_id = group.charter().id();
        self.group = Some(group);
        self.review_contacts(now);
        self.hurry_election();
    }

    fn hurry_election(&mut self) {
        let is_ahead = |node: &NodeId| *node < self.node() && !self.sessions.is_down(*node);
        let rank = self.other_voters().into_iter().filter(is_ahead).count();
        if let Some(group) = &mut self.group {
            group.hurry_election(rank);
        }
    }

    fn node(&self) -> NodeId {
        self.config.registration.node
    }

    /// Whether it is the whole cluster, with nobody asking to join.
    pub fn is_alone(&self) -> bool {
        self.contacts().is_empty() && self.group.as_ref().is_some_and(Group::is_leader)
    }

    fn send(&mut self, to: NodeId, message: Message) {
        self.emit(Event::Send(to, message));
    }

    fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

fn session_timeout(settings: &BrokerSettings) -> Duration {
    Duration::from_millis(settings.session_timeout_ms)
}
