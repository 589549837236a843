//! Members joined by a network in memory, with simulated time and disks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::controller::{
    Change, Event, LogRecord, Member, MemberConfig, MemberError, Message, Registration, Ticket,
    Verdict, Write,
};
use crate::metadata::{Image, NodeStatus};
use crate::protocol::NodeId;
use crate::storage::archive;

const STEP: Duration = Duration::from_millis(10);
const STEPS_BETWEEN_REDIALS: u64 = 10;

#[derive(Default)]
pub struct Host {
    pub member: Option<Member>,
    pub voters: Vec<i32>,
    pub directory_id: u64,
    pub stored: Vec<LogRecord>,
    /// What its store would make of a void log.
    pub void_image: Option<Arc<Image>>,
    pub is_frozen: bool,
    pub is_active: bool,
    pub has_handed_over: bool,
    pub is_removed: bool,
    /// The node whose address it has been given.
    pub seed: Option<i32>,
    pub rack: Option<String>,
    /// Its node id, where that is not the host's number.
    pub poses_as: Option<i32>,
    pub failure: Option<MemberError>,
    pub cluster_id: Option<String>,
    writing: Option<(Instant, Write)>,
}

pub struct Network {
    pub now: Instant,
    pub random: Rng,
    pub loss_percent: u32,
    pub max_delay_ms: u64,
    pub sync_time: Duration,
    /// The directions in which nothing passes.
    pub cuts: BTreeSet<(i32, i32)>,
    pub answers: BTreeMap<Ticket, Vec<Verdict>>,
    /// The nodes that any image has shown going from active to fenced.
    pub fenced: BTreeSet<i32>,
    hosts: BTreeMap<i32, Host>,
    in_flight: Vec<(Instant, i32, i32, Message)>,
    /// Every image that any node has applied, by version.
    history: BTreeMap<u64, Arc<Image>>,
    /// The host whose message is being handled.
    asker: i32,
    steps: u64,
    last_ticket: u64,
}

impl Network {
    /// Hosts with ids from 1, none of them started.
    pub fn new(count: i32, seed: u64) -> Self {
        let mut network = Self {
            now: Instant::now() + Duration::from_secs(3600),
            random: Rng::with_seed(seed),
            loss_percent: 0,
            max_delay_ms: 0,
            sync_time: Duration::ZERO,
            cuts: BTreeSet::new(),
            answers: BTreeMap::new(),
            fenced: BTreeSet::new(),
            hosts: (1..=count).map(|id| (id, Host::default())).collect(),
            in_flight: Vec::new(),
            history: BTreeMap::new(),
            asker: 0,
            steps: 0,
            last_ticket: 0,
        };
        (1..=count).for_each(|id| network.wipe(id));
        network
    }

    /// Three active nodes.
    pub fn formed(seed: u64) -> Self {
        let mut network = Self::new(3, seed);
        network.heal();
        network
    }

    pub fn host(&mut self, id: i32) -> &mut Host {
        self.hosts.get_mut(&id).unwrap()
    }

    pub fn member(&self, id: i32) -> &Member {
        self.hosts[&id].member.as_ref().unwrap()
    }

    pub fn start(&mut self, id: i32) {
        let (seed, now) = (self.random.u64(..), self.now);
        let host = self.host(id);
        let config = MemberConfig {
            registration: Registration {
                endpoints: Vec::new(),
                node: NodeId(host.poses_as.unwrap_or(id)),
                host: "localhost".into(),
                port: 9092,
                peer_address: Some(format!("host{id}")),
                rack: host.rack.clone(),
                shards: 1,
                shared_settings: Vec::new(),
            },
            directory_id: host.directory_id,
            cluster_id: host.cluster_id.clone(),
            voters: host.voters.iter().copied().map(NodeId).collect(),
            may_have_lost_writes: false,
            settings: Arc::default(),
            seed,
        };
        match Member::new(config, host.stored.clone(), now) {
            Ok(member) => host.member = Some(member),
            Err(error) => host.failure = Some(error),
        }
        let (seed, void_image) = (host.seed, host.void_image.clone());
        self.drive(id, |member, now| {
            if let Some(image) = void_image {
                member.handle_void_image(image);
            }
            seed.inspect(|&seed| member.handle_address(NodeId(seed), format!("host{seed}"), now));
        });
    }

    /// An empty host that is to join through `seed`. It is not started.
    pub fn add(&mut self, id: i32, seed: i32) -> &mut Host {
        let host = Host {
            seed: Some(seed),
            directory_id: self.random.u64(1..),
            ..Host::default()
        };
        self.hosts.insert(id, host);
        self.host(id)
    }

    /// The host is gone for good.
    pub fn discard(&mut self, id: i32) -> Host {
        self.hosts.remove(&id).unwrap()
    }

    /// As the host with the lowest number sees them.
    pub fn voters(&self) -> Vec<i32> {
        let voters = self.first().voters();
        voters.into_iter().map(|node| node.0).collect()
    }

    fn first(&self) -> &Member {
        self.member(*self.hosts.keys().next().unwrap())
    }

    pub fn peek(&self, id: i32) -> &Host {
        &self.hosts[&id]
    }

    /// For when entries have been given up, and their indexes are used again.
    pub fn forget_history(&mut self) {
        self.history.clear();
    }

    /// A write in flight is kept or lost.
    pub fn kill(&mut self, id: i32) {
        let is_kept = self.random.bool();
        let host = self.host(id);
        if let Some((_, write)) = host.writing.take().filter(|_| is_kept) {
            host.store(write);
        }
        host.member = None;
        (host.is_frozen, host.is_active, host.has_handed_over) = (false, false, false);
    }

    pub fn wipe(&mut self, id: i32) {
        *self.host(id) = Host {
            voters: self.hosts.keys().copied().collect(),
            directory_id: self.random.u64(1..),
            ..Host::default()
        };
    }

    pub fn isolate(&mut self, id: i32) {
        let both_ways = self.hosts.keys().flat_map(|&it| [(id, it), (it, id)]);
        self.cuts.extend(both_ways);
    }

    /// Ends every fault, and waits until all nodes are active and agree.
    pub fn heal(&mut self) {
        self.cuts.clear();
        (self.loss_percent, self.max_delay_ms) = (0, 0);
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            self.host(id).is_frozen = false;
            if self.host(id).member.is_none() {
                self.start(id);
            }
        }
        self.run_until(|network| {
            network.hosts.iter().all(|(&id, host)| {
                assert_eq!(host.failure, None);
                let member = network.member(id);
                host.is_active
                    && member.trouble(network.now).is_none()
                    && member.image().version() == network.first().image().version()
            })
        });
    }

    pub fn controller(&self) -> i32 {
        self.first().controller().unwrap().0
    }

    /// The controller, and then the other two.
    pub fn roles(&self) -> [i32; 3] {
        [0, 1, 2].map(|step| (self.controller() - 1 + step) % 3 + 1)
    }

    pub fn status(&self, seen_by: i32, id: i32) -> NodeStatus {
        self.member(seen_by)
            .image()
            .node(NodeId(id))
            .unwrap()
            .status
    }

    pub fn submit(&mut self, id: i32, change: Change) -> Ticket {
        self.last_ticket += 1;
        let (ticket, deadline) = (Ticket(self.last_ticket), self.now + Duration::from_secs(20));
        self.drive(id, |member, now| {
            member.handle_request(ticket, change.into(), deadline, now)
        });
        ticket
    }

    pub fn verdict(&mut self, ticket: Ticket) -> Verdict {
        self.run_until(|network| network.answers.contains_key(&ticket));
        self.answers[&ticket][0].clone()
    }

    pub fn ask(&mut self, id: i32, change: Change) -> Verdict {
        let ticket = self.submit(id, change);
        self.verdict(ticket)
    }

    pub fn run_ms(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        self.run_until(|network| network.now >= end);
    }

    /// Returns how many milliseconds it took.
    pub fn run_until(&mut self, holds: impl Fn(&Self) -> bool) -> u128 {
        let start = self.now;
        while !holds(self) {
            assert!(self.now - start < Duration::from_secs(60), "no progress");
            self.step();
        }
        (self.now - start).as_millis()
    }

    fn step(&mut self) {
        self.now += STEP;
        self.steps += 1;
        let now = self.now;
        let (running, dead): (Vec<i32>, Vec<i32>) =
            (self.hosts.keys()).partition(|id| self.hosts[id].member.is_some());
        self.in_flight.retain(|it| self.hosts.contains_key(&it.2));
        let is_due = |it: &mut (Instant, _, i32, _)| it.0 <= now && !self.hosts[&it.2].is_frozen;
        let due: Vec<_> = self.in_flight.extract_if(.., is_due).collect();
        for id in running {
            let host = self.host(id);
            if host.is_frozen {
                continue;
            }
            if let Some((_, write)) = host.writing.take_if(|(at, _)| *at <= now) {
                host.store(write);
                self.drive(id, Member::handle_written);
            }
            let timeout = self.hosts[&id]
                .member
                .as_ref()
                .and_then(Member::poll_timeout);
            if timeout.is_some_and(|at| at <= now) {
                self.drive(id, Member::handle_timeout);
            }
            for &other in &dead {
                if self.steps.is_multiple_of(STEPS_BETWEEN_REDIALS)
                    && !self.cuts.contains(&(id, other))
                {
                    self.drive(id, |member, now| member.handle_refused(NodeId(other), now));
                }
            }
        }
        for (_, from, to, message) in due {
            let poses_as = self.hosts.get(&from).and_then(|host| host.poses_as);
            self.asker = from;
            self.drive(to, |member, now| {
                member.handle_message(NodeId(poses_as.unwrap_or(from)), message, now)
            });
        }
    }

    pub fn drive(&mut self, id: i32, input: impl FnOnce(&mut Member, Instant)) {
        let (now, sync_time) = (self.now, self.sync_time);
        let host = self.host(id);
        let Some(member) = &mut host.member else {
            return;
        };
        input(member, now);
        if let Some(write) = member.poll_write(now) {
            assert!(host.writing.replace((now + sync_time, write)).is_none());
        }
        let events: Vec<_> = std::iter::from_fn(|| member.poll_event()).collect();
        events.into_iter().for_each(|event| self.route(id, event));
    }

    fn route(&mut self, id: i32, event: Event) {
        match event {
            Event::Send(NodeId(to), message) => {
                let to = if message.is_for_asker() {
                    self.asker
                } else {
                    to
                };
                let is_lost = self.random.u32(..100) < self.loss_percent;
                let delay = Duration::from_millis(self.random.u64(..=self.max_delay_ms));
                let message = archive::decode(&archive::encode(&message)).unwrap();
                if !is_lost && !self.cuts.contains(&(id, to)) && self.hosts.contains_key(&to) {
                    self.in_flight.push((self.now + delay, id, to, message));
                }
            }
            Event::Registered { image, .. } => {
                self.host(id).cluster_id = Some(image.cluster_id().into());
                self.record(image);
                self.drive(id, |member, now| {
                    member.handle_recovered(Vec::new(), Vec::new(), now)
                });
            }
            Event::Applied(image) => self.record(image),
            Event::Activated => self.host(id).is_active = true,
            Event::Answer(ticket, verdicts) => {
                assert!(self.answers.insert(ticket, verdicts).is_none());
            }
            Event::HandedOver => self.host(id).has_handed_over = true,
            Event::Removed => self.host(id).is_removed = true,
            Event::Failed(error) => self.host(id).failure = Some(error),
        }
    }

    fn record(&mut self, image: Arc<Image>) {
        if let Some((_, before)) = self.history.range(..image.version()).next_back() {
            let was_active = before.nodes().filter(|it| it.status == NodeStatus::Active);
            let is_fenced = |id: &NodeId| {
                image
                    .node(*id)
                    .is_some_and(|it| it.status == NodeStatus::Fenced)
            };
            let fenced = was_active.map(|node| node.id).filter(is_fenced);
            self.fenced.extend(fenced.map(|id| id.0));
        }
        let first = self.history.entry(image.version()).or_insert(image.clone());
        assert_eq!(*first, image, "two nodes disagree");
    }

    pub fn has_handed_over(&self, id: i32) -> bool {
        self.hosts[&id].has_handed_over
    }
}

impl Host {
    fn store(&mut self, write: Write) {
        match write {
            Write::Append(records) => self.stored.extend(records),
            Write::Replace(records) => self.stored = records,
        }
    }

    /// Moves this data directory into `other`'s place.
    pub fn take_directory_of(&mut self, other: &Self) {
        self.directory_id = other.directory_id;
        self.stored = other.stored.clone();
        self.cluster_id = other.cluster_id.clone();
    }
}
