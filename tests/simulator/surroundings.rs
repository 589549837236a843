//! What the nodes and clients share: the clock, the seed's randomness, the network and the audit.

use std::fmt::{self, Write as _};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use ringwake::internals::coordination::Now;
use ringwake::internals::protocol::NodeId;

use crate::audit::Audit;
use crate::clients::ClientEvent;
use crate::event::{Agenda, Event, Input, Life, MILLISECOND, Micros, ShardInput};
use crate::network::Network;
use crate::scenario::{Kind, Scenario};

/// An `Instant` cannot be made from nothing. Only differences from this one matter.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
const MAX_TRACE_LINE: usize = 900;

pub struct Surroundings {
    pub scenario: Scenario,
    pub random: Rng,
    pub time: Micros,
    /// The same moment, as the product takes it.
    pub now: Instant,
    /// No fault lasts beyond this.
    pub calm_at: Micros,
    pub hosts: Vec<Host>,
    pub network: Network,
    pub audit: Audit,
    /// The records of the batches that brokers write, by their content.
    pub bodies: Vec<Bytes>,
    /// How many the coordinators have asked for.
    pub errands: usize,
    pub trace: Option<String>,
    agenda: Agenda,
}

#[derive(Clone, Default)]
pub struct Host {
    pub life: Life,
    pub condition: Condition,
    pub presence: Presence,
    /// The operator has asked for it to leave, if only for a while.
    pub may_leave: bool,
    pub disk_stalled_until: Micros,
    pub disk_full_until: Micros,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Presence {
    /// It has yet to be started.
    #[default]
    Spare,
    /// It is started again whenever its process ends.
    InUse,
    Dead,
    /// It has heard that it was removed, and has exited.
    Retired,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// It answers nothing.
    #[default]
    Off,
    /// It refuses connections.
    Exited,
    Running,
    Paused,
}

impl Surroundings {
    pub fn new(kind: Kind, seed: u64, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::draw(kind, &mut random);
        Self {
            random,
            time: 0,
            now: *ORIGIN,
            calm_at: 0,
            hosts: vec![Host::default(); scenario.nodes.len()],
            network: Network::new(scenario.nodes.len()),
            audit: Audit::new(&scenario),
            bodies: Vec::new(),
            errands: 0,
            trace: is_traced.then(|| format!("seed {seed}: {scenario:?}\n")),
            agenda: Agenda::default(),
            scenario,
        }
    }

    pub fn next_event(&mut self) -> Event {
        let (time, event) = self.agenda.pop().expect("a review is always pending");
        (self.time, self.now) = (time, *ORIGIN + Duration::from_micros(time));
        event
    }

    pub fn clock(&self, node: NodeId) -> Now {
        Now {
            instant: self.now,
            unix_ms: (self.time / MILLISECOND) as i64
                + self.scenario.clock_leads_ms[node.0 as usize],
        }
    }

    pub fn schedule(&mut self, delay: Micros, event: Event) {
        self.agenda.push(self.time + delay, event);
    }

    pub fn tell(&mut self, node: NodeId, delay: Micros, input: Input) {
        let life = self.host(node).life;
        self.schedule(delay, Event::Node(node, life, input));
    }

    pub fn tell_shard(&mut self, node: NodeId, delay: Micros, input: ShardInput) {
        self.tell(node, delay, Input::Shard(input));
    }

    /// Moves `alarm` up to `due` if that is sooner, and then returns when it is to ring.
    pub fn advance_alarm(
        &self,
        alarm: &mut Option<Micros>,
        due: Option<Instant>,
    ) -> Option<Micros> {
        let due = due?.duration_since(*ORIGIN).as_nanos().div_ceil(1000) as Micros;
        let due = due.max(self.time);
        (alarm.is_none_or(|alarm| due < alarm)).then(|| *alarm.insert(due))
    }

    pub fn host(&mut self, node: NodeId) -> &mut Host {
        &mut self.hosts[node.0 as usize]
    }

    pub fn nodes_that_are(&self, presence: Presence) -> Vec<NodeId> {
        let nodes = self.scenario.nodes.iter().copied();
        (nodes.filter(|it| self.hosts[it.0 as usize].presence == presence)).collect()
    }

    pub fn is_full(&self, node: NodeId) -> bool {
        self.time < self.hosts[node.0 as usize].disk_full_until
    }

    /// Starts a node for the first time.
    pub fn enlist(&mut self, node: NodeId) {
        self.host(node).presence = Presence::InUse;
        let delay = self.random.u64(..100 * MILLISECOND);
        self.schedule(delay, Event::Start(node));
    }

    pub fn is_stormy(&self) -> bool {
        self.time < self.calm_at
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(..chances) == 0
    }

    /// Up to `usual`, but now and then far longer while the storm lasts.
    pub fn delay(&mut self, usual: Micros) -> Micros {
        let is_spike = self.is_stormy() && self.one_in(self.scenario.spike_odds);
        let longest = if is_spike { 300 * MILLISECOND } else { usual };
        self.random.u64(1..=longest)
    }

    pub fn disk_delay(&mut self, node: NodeId) -> Micros {
        let stalled_until = self.host(node).disk_stalled_until;
        stalled_until.saturating_sub(self.time) + self.delay(self.scenario.disk_delay)
    }

    /// How long a task waits for its turn on a shard.
    pub fn task_delay(&mut self) -> Micros {
        self.random.u64(..200)
    }

    /// Something delicate has begun on `node`. Faults at random moments would seldom land in it.
    pub fn tempt_fate(&mut self, node: NodeId, partition: usize) {
        if self.is_stormy() && self.one_in(3) {
            let window = self.scenario.commit_time();
            let (load, strike) = (self.random.u64(..window), self.random.u64(..2 * window));
            self.schedule(load, Event::Client(ClientEvent::Burst(partition)));
            if self.one_in(3) {
                self.schedule(strike, Event::Strike(node));
            }
        }
    }

    pub fn note(&mut self, what: fmt::Arguments<'_>) {
        if let Some(trace) = &mut self.trace {
            let (seconds, micros) = (self.time / 1_000_000, self.time % 1_000_000);
            let start = trace.len();
            write!(trace, "{seconds:2}.{micros:06} {what}").unwrap();
            trace.truncate(trace.floor_char_boundary(start + MAX_TRACE_LINE));
            trace.push('\n');
        }
    }
}
