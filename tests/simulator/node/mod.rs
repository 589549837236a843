//! One node: a disk that outlives its processes, and a process that runs the real [`Member`] and
//! one shard. The wiring follows `src/broker/`, with a delay wherever that has an `await`.

mod following;
mod health;
mod leading;
mod log;
mod seat;
mod shard;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ringwake::internals::controller::balance::{Usage, next_changes};
use ringwake::internals::controller::{
    self, Change, Dismissal, LogRecord, Member, MemberConfig, MemberError, QuorumStatus,
    Registration, Request, Ticket, Write,
};
use ringwake::internals::metadata::{BrokerSettings, Image};
use ringwake::internals::protocol::{NodeId, Offset};

pub use self::log::{Edit, Entry, Log};
pub use self::seat::{Seat, Simulated};
pub use self::shard::Shard;
use crate::event::{Event, Input, MILLISECOND, Micros};
use crate::scenario::pick;
use crate::surroundings::{Condition, Presence, Surroundings};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_CARE_PAUSE: Micros = 200 * MILLISECOND;

/// How a process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    Kill,
    PowerLoss,
    EmptiedDisk,
}

pub struct Node {
    pub id: NodeId,
    pub shard: Shard,
    disk: Disk,
    process: Option<Process>,
}

/// What is stored beside the partitions' logs.
#[derive(Default)]
struct Disk {
    directory_id: u64,
    cluster_id: Option<String>,
    controller_log: Vec<LogRecord>,
    is_cleanly_stopped: bool,
    may_have_lost_writes: bool,
    /// It took the place of one that was lost.
    is_replacement: bool,
}

struct Process {
    member: Member,
    alarm: Option<Micros>,
    writing: Option<Write>,
    /// The images that the shard has yet to take in.
    images: VecDeque<Arc<Image>>,
    tickets: u64,
    /// The request that carries the leaders' proposals. One is out at a time.
    proposing: Option<Ticket>,
    /// Likewise for the ailments, and for the balancer's wave.
    reporting: Option<Ticket>,
    balancing: Option<Ticket>,
    /// The image's version and the usage with which the balancer last had nothing to do.
    settled: Option<(u64, Usage)>,
    is_care_due: bool,
    is_activated: bool,
    is_stopping: bool,
    /// What has arrived while it was paused.
    backlog: Vec<Input>,
}

impl Disk {
    fn empty(around: &mut Surroundings) -> Self {
        Self {
            directory_id: around.random.u64(1..),
            ..Self::default()
        }
    }

    fn store(&mut self, write: Write) {
        match write {
            Write::Append(records) => self.controller_log.extend(records),
            Write::Replace(records) => self.controller_log = records,
        }
    }
}

impl Node {
    pub fn new(id: NodeId, around: &mut Surroundings) -> Self {
        Self {
            id,
            shard: Shard::new(id, around.scenario.topics.len()),
            disk: Disk::empty(around),
            process: None,
        }
    }

    /// Whether it has registered with the disk that it has now.
    pub fn has_joined(&self) -> bool {
        self.disk.cluster_id.is_some()
    }

    pub fn is_reporting(&self) -> bool {
        (self.process.as_ref()).is_some_and(|it| it.reporting.is_some())
    }

    pub fn is_serving(&self) -> bool {
        (self.process.as_ref()).is_some_and(|it| it.is_activated && !it.is_stopping)
    }

    pub fn controller(&self) -> Option<NodeId> {
        self.process.as_ref()?.member.controller()
    }

    pub fn quorum(&self) -> Option<QuorumStatus> {
        Some(self.process.as_ref()?.member.status())
    }

    pub fn start(&mut self, around: &mut Surroundings) {
        if self.process.is_some() || around.host(self.id).presence != Presence::InUse {
            return;
        }
        // The founders may be long gone by the time that a disk is replaced.
        let is_joiner = !around.scenario.founders.contains(&self.id)
            || (self.disk.is_replacement && around.scenario.changes.is_some());
        let settings = around.scenario.settings.clone();
        let config = MemberConfig {
            registration: Registration {
                endpoints: Vec::new(),
                node: self.id,
                host: format!("node{}", self.id),
                port: 9092,
                peer_address: Some(peer_address(self.id)),
                rack: around.scenario.rack(self.id),
                shards: 1,
                shared_settings: settings.shared(),
            },
            directory_id: self.disk.directory_id,
            cluster_id: self.disk.cluster_id.clone(),
            voters: match is_joiner {
                true => Vec::new(),
                false => around.scenario.founders.clone(),
            },
            may_have_lost_writes: self.disk.may_have_lost_writes,
            settings,
            seed: around.random.u64(..),
        };
        let member = Member::new(config, self.disk.controller_log.clone(), around.now);
        let mut member =
            member.unwrap_or_else(|error| panic!("node {} cannot start: {error}", self.id));
        if is_joiner && !self.has_joined() {
            for seed in around.nodes_that_are(Presence::InUse) {
                member.handle_address(seed, peer_address(seed), around.now);
            }
        }
        self.process = Some(Process {
            member,
            alarm: None,
            writing: None,
            images: VecDeque::new(),
            tickets: 0,
            proposing: None,
            reporting: None,
            balancing: None,
            settled: None,
            is_care_due: false,
            is_activated: false,
            is_stopping: false,
            backlog: Vec::new(),
        });
        self.disk.is_cleanly_stopped = false;
        let host = around.host(self.id);
        (host.life, host.condition) = (host.life + 1, Condition::Running);
        self.drive_member(around);
    }

    /// Begins a planned stop.
    pub fn stop(&mut self, around: &mut Surroundings) {
        if let Some(process) = &mut self.process {
            process.is_stopping = true;
            process.member.handle_stop(around.now);
            self.drive_member(around);
        }
    }

    /// Ends the process, if there is one. Power and disks can be lost without one too.
    pub fn end(&mut self, ending: Ending, around: &mut Surroundings) {
        around.note(format_args!("node {} ends: {ending:?}", self.id));
        let unfinished = self.process.take().and_then(|process| process.writing);
        if let Some(write) = unfinished.filter(|_| around.random.bool()) {
            self.disk.store(write);
        }
        for (partition, mut log) in self.shard.close().into_iter().enumerate() {
            let surely_kept = match ending {
                Ending::Clean if self.shard.image.is_some() => {
                    log.checkpoint();
                    log.end
                }
                Ending::Clean | Ending::Kill => log.progress.written,
                Ending::PowerLoss => log.progress.synced,
                Ending::EmptiedDisk => {
                    around.audit.lose(self.id, &log.entries, ending);
                    continue;
                }
            };
            let kept = match around.one_in(3) {
                true => Offset(around.random.i64(surely_kept.0..=log.end.0)),
                false => surely_kept,
            };
            let written = log.progress.written;
            let mut lost = log.crash(kept);
            lost.retain(|entry| entry.end <= written);
            around.audit.lose(self.id, &lost, ending);
            around.audit.note_cut(partition, &log);
            self.shard.replicas[partition].log = log;
        }
        self.shard.image = None;
        match ending {
            Ending::Clean => self.disk.is_cleanly_stopped = true,
            Ending::Kill => {}
            Ending::PowerLoss => self.disk.may_have_lost_writes |= !self.disk.is_cleanly_stopped,
            Ending::EmptiedDisk => {
                self.disk = Disk::empty(around);
                self.disk.is_replacement = true;
            }
        }

        let is_silent = ending == Ending::PowerLoss;
        for connection in around.network.connections(|ends| ends.contains(&self.id)) {
            around.sever(connection, is_silent);
        }
        let host = around.host(self.id);
        host.life += 1;
        host.condition = match is_silent {
            true => Condition::Off,
            false => Condition::Exited,
        };
        let downtime = around.fault_span();
        around.schedule(downtime, Event::Start(self.id));
    }

    /// Ends a pause. Timers that came due during it ring before or after what arrived meanwhile.
    pub fn thaw(&mut self, around: &mut Surroundings) {
        let Some(process) = &mut self.process else {
            return;
        };
        around.host(self.id).condition = Condition::Running;
        let mut backlog = std::mem::take(&mut process.backlog);
        let alarms_come_last = around.random.bool();
        backlog.sort_by_key(|input| matches!(input, Input::MemberAlarm(_)) == alarms_come_last);
        for input in backlog {
            self.handle(input, around);
        }
    }

    pub fn handle(&mut self, input: Input, around: &mut Surroundings) {
        let Some(process) = &mut self.process else {
            return;
        };
        if around.host(self.id).condition == Condition::Paused {
            return process.backlog.push(input);
        }
        around.note(format_args!("node {} {input:?}", self.id));
        let now = around.now;
        let mut concerns_member = true;
        match input {
            Input::Control(from, message) => process.member.handle_message(from, message, now),
            Input::MemberAlarm(at) => {
                if process.alarm.take_if(|alarm| *alarm == at).is_some() {
                    process.ring(self.id, around);
                }
            }
            Input::ControllerWritten => {
                self.disk
                    .store(process.writing.take().expect("one was begun"));
                process.member.handle_written(now);
                if around.one_in(30) {
                    process.member.compact();
                }
            }
            Input::Recovered => {
                let image = process.images.pop_front().expect("it has registered");
                let (log_ends, damaged) = self.shard.recover(image, around);
                process.member.handle_recovered(log_ends, damaged, now);
                process.schedule_adoption(self.id, around);
            }
            Input::Ask(changes) => drop(process.ask(changes, around)),
            Input::Balance => process.balance(&self.shard, around),
            Input::Care => {
                process.is_care_due = false;
                self.shard.care(process.reporting.is_some(), around);
                if process.reporting.is_none()
                    && let Some(report) = self.shard.report_ailments(around)
                {
                    process.reporting = Some(process.ask(vec![report], around));
                }
            }
            Input::Adopt => {
                if around.scenario.changes.is_some() && around.random.bool() {
                    process.images.drain(..process.images.len() - 1);
                }
                let image = process.images.pop_front().expect("one was applied");
                self.shard.adopt(image, around);
                process.schedule_adoption(self.id, around);
            }
            Input::Wake => {}
            Input::Exit => return self.end(Ending::Clean, around),
            Input::Shard(input) => {
                self.shard.handle(input, around);
                concerns_member = false;
            }
        }
        self.shard.attend_seats(around);
        if around.scenario.changes.is_some()
            && !process.is_care_due
            && self.shard.needs_care(around)
        {
            process.is_care_due = true;
            let longest = pick(&mut around.random, [MILLISECOND, LONGEST_CARE_PAUSE]);
            let delay = around.delay(longest);
            around.tell(self.id, delay, Input::Care);
        }
        if concerns_member || !self.shard.proposals.is_empty() {
            self.drive_member(around);
        }
    }

    fn drive_member(&mut self, around: &mut Surroundings) {
        let (id, process) = (self.id, self.process.as_mut().expect("it is running"));
        loop {
            if process.proposing.is_none() && !self.shard.proposals.is_empty() {
                let changes = std::mem::take(&mut self.shard.proposals).into_values();
                process.proposing = Some(process.ask(changes.collect(), around));
            }
            if let Some(write) = process.member.poll_write(around.now) {
                assert!(process.writing.replace(write).is_none());
                let delay = around.disk_delay(id);
                around.tell(id, delay, Input::ControllerWritten);
            }
            while let Some(event) = process.member.poll_event() {
                process.act(event, id, &mut self.disk, around);
            }
            if process.proposing.is_some() || self.shard.proposals.is_empty() {
                break;
            }
        }
        if let Some(at) = around.advance_alarm(&mut process.alarm, process.member.poll_timeout()) {
            around.tell(id, at - around.time, Input::MemberAlarm(at));
        }
    }
}

impl Process {
    fn ask(&mut self, changes: Vec<Change>, around: &Surroundings) -> Ticket {
        self.tickets += 1;
        let request = Request {
            changes,
            validate_only: false,
        };
        let (ticket, deadline) = (Ticket(self.tickets), around.now + REQUEST_TIMEOUT);
        (self.member).handle_request(ticket, request, deadline, around.now);
        ticket
    }

    fn balance(&mut self, shard: &Shard, around: &mut Surroundings) {
        let is_free = self.balancing.is_none() && self.member.controller() == Some(shard.node);
        let Some(image) = shard.image.as_ref().filter(|_| is_free) else {
            return;
        };
        let mut usage = Usage::default();
        if around.is_stormy() && around.scenario.changes.is_some_and(|it| it.awaits_targets) {
            usage.expected_back.extend(&around.scenario.nodes);
        }
        let view = (image.version(), usage);
        if self.settled.as_ref() == Some(&view) {
            return;
        }
        let settings = BrokerSettings::resolve(&around.scenario.settings, image);
        let changes = next_changes(image, &view.1, &settings);
        if changes.is_empty() {
            self.settled = Some(view);
            return;
        }
        around.note(format_args!("the balancer asks for {changes:?}"));
        if (changes.iter()).any(|it| matches!(it, Change::Reassign { target: None, .. })) {
            around.audit.count("cancellations by the balancer");
        }
        self.balancing = Some(self.ask(changes, around));
    }

    fn ring(&mut self, id: NodeId, around: &mut Surroundings) {
        for other in (0..around.hosts.len() as i32).map(NodeId) {
            if around.host(other).condition == Condition::Exited
                && around.probe(id, other).is_some()
            {
                self.member.handle_refused(other, around.now);
            }
        }
        self.member.handle_timeout(around.now);
        assert!(
            (self.member.poll_timeout()).is_none_or(|due| due > around.now),
            "the member on node {id} asks for a busy loop"
        );
    }

    fn act(
        &mut self,
        event: controller::Event,
        id: NodeId,
        disk: &mut Disk,
        around: &mut Surroundings,
    ) {
        use controller::Event::*;
        match event {
            Send(to, message) => around.send_control(id, to, message),
            Registered { image, .. } => {
                disk.cluster_id = Some(image.cluster_id().to_owned());
                around.observe(&image);
                self.images.push_back(image);
                let delay = around.disk_delay(id) + around.delay(20 * MILLISECOND);
                around.tell(id, delay, Input::Recovered);
            }
            Applied(image) => {
                around.observe(&image);
                self.images.push_back(image);
                if self.images.len() == 1 {
                    self.schedule_adoption(id, around);
                }
            }
            Activated => (self.is_activated, disk.may_have_lost_writes) = (true, false),
            Answer(ticket, verdicts) => {
                around.note(format_args!("node {id} is answered {verdicts:?}"));
                for open in [
                    &mut self.proposing,
                    &mut self.reporting,
                    &mut self.balancing,
                ] {
                    open.take_if(|open| *open == ticket);
                }
            }
            HandedOver => {
                let delay = around.delay(10 * MILLISECOND);
                around.tell(id, delay, Input::Exit);
            }
            Removed | Failed(MemberError::Dismissed(_, Dismissal::Removed)) => {
                let host = around.host(id);
                assert!(host.may_leave, "node {id} was removed unasked");
                host.presence = Presence::Retired;
                around.tell(id, 0, Input::Exit);
            }
            Failed(error) => panic!("the member on node {id} has failed: {error}"),
        }
    }

    fn schedule_adoption(&self, id: NodeId, around: &mut Surroundings) {
        if !self.images.is_empty() {
            let delay = around.delay(MILLISECOND);
            around.tell(id, delay, Input::Adopt);
        }
    }
}

fn peer_address(node: NodeId) -> String {
    format!("node{node}:9093")
}
