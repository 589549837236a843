//! One seed's run: the cluster forms and makes its topics, weathers a storm of faults, and must
//! then become whole again.

use ringwake::internals::protocol::NodeId;

use crate::clients::{ClientEvent, Clients};
use crate::event::{Event, Input, MILLISECOND, Micros, SECOND, ShardInput};
use crate::groups::Group;
use crate::node::Node;
use crate::operator::Operator;
use crate::scenario::{Kind, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, pick};
use crate::surroundings::{Presence, Surroundings};
use crate::transactions::Workers;

const REVIEW_INTERVAL: Micros = 100 * MILLISECOND;
/// For forming, and for healing. It leaves room for a silent link, a lagging follower, a planned
/// stop and a few elections, one after the other.
const PATIENCE: Micros = 30 * SECOND;
/// Far more than any run needs, unless something spins without time passing.
const MAX_EVENTS: u64 = 200_000;

pub struct World {
    pub around: Surroundings,
    pub nodes: Vec<Node>,
    /// By partition, but for the coordinators', which come last.
    clients: Vec<Clients>,
    group: Option<Group>,
    workers: Option<Workers>,
    operator: Option<Operator>,
    is_set_up: bool,
    is_over: bool,
}

impl World {
    pub fn new(kind: Kind, seed: u64, is_traced: bool) -> Self {
        let mut around = Surroundings::new(kind, seed, is_traced);
        let ids = around.scenario.nodes.clone();
        Self {
            nodes: ids.iter().map(|&id| Node::new(id, &mut around)).collect(),
            around,
            clients: Vec::new(),
            group: None,
            workers: None,
            operator: None,
            is_set_up: false,
            is_over: false,
        }
    }

    pub fn trace(&self) -> &str {
        self.around.trace.as_deref().unwrap_or_default()
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        (self.around.audit.counts.iter()).map(|(&what, &count)| (what, count))
    }

    /// Panics when a promise is broken.
    pub fn run(&mut self) {
        let around = &mut self.around;
        for node in around.scenario.founders.clone() {
            around.enlist(node);
        }
        around.schedule(REVIEW_INTERVAL, Event::Review);
        if around.scenario.has_faults_while_forming {
            around.calm_at = 2 * SECOND;
            let delay = around.random.u64(..300 * MILLISECOND);
            around.schedule(delay, Event::Storm);
        }
        let mut events = 0;
        while !self.is_over {
            let event = self.around.next_event();
            self.handle(event);
            self.around.audit.check_candidates(&self.nodes);
            events += 1;
            assert!(events < MAX_EVENTS, "the cluster is in a busy loop");
        }
        let counts = &mut self.around.audit.counts;
        counts.extend([("events", events), ("seconds", self.around.time / SECOND)]);
    }

    fn handle(&mut self, event: Event) {
        let around = &mut self.around;
        if !matches!(event, Event::Node(..) | Event::Review) {
            around.note(format_args!("{event:?}"));
        }
        match event {
            Event::Node(_, _, Input::Shard(ShardInput::Frame(connection, _)))
                if around.network.loses(connection, around.time) => {}
            Event::Node(id, life, input) if around.host(id).life == life => {
                self.nodes[id.0 as usize].handle(input, around)
            }
            Event::Thaw(id, life) if around.host(id).life == life => {
                self.nodes[id.0 as usize].thaw(around)
            }
            Event::Borrow(id, life, partition, entry) if around.host(id).life == life => {
                self.borrow(id, partition, entry)
            }
            Event::Node(..) | Event::Thaw(..) | Event::Borrow(..) => {}
            Event::Operate => {
                let may_lose_voter = self.may_lose_voter();
                let operator = self.operator.as_mut().expect("it was scheduled by one");
                operator.act(may_lose_voter, &mut self.around);
            }
            Event::Client(event) => self.handle_client(event),
            Event::Storm => self.storm(),
            Event::Strike(id) => self.strike(id),
            Event::Start(id) => self.nodes[id.0 as usize].start(around),
            Event::Review => self.review(),
        }
    }

    fn handle_client(&mut self, event: ClientEvent) {
        let (clients, nodes, around) = (&mut self.clients, &mut self.nodes, &mut self.around);
        match event {
            ClientEvent::Group(event) => {
                let group = self.group.as_mut().expect("it has members");
                group.handle(event, nodes, around)
            }
            ClientEvent::Transaction(event) => {
                let workers = self.workers.as_mut().expect("there are some");
                workers.handle(event, nodes, around)
            }
            ClientEvent::Burst(partition) if partition >= clients.len() => {}
            ClientEvent::Round(partition) => clients[partition].round(nodes, around),
            ClientEvent::Burst(partition) => clients[partition].burst(nodes, around),
            ClientEvent::Reply(partition, reply) => clients[partition].handle_reply(reply, around),
            ClientEvent::Retry(partition, attempt) => {
                clients[partition].retry(attempt, nodes, around)
            }
        }
    }

    fn review(&mut self) {
        if let Some(operator) = &mut self.operator {
            let around = &mut self.around;
            operator.follow_up(around);
            for node in &self.nodes {
                if node.controller() == Some(node.id) {
                    around.observe_voters(node);
                    let delay = around.random.u64(..REVIEW_INTERVAL);
                    around.tell(node.id, delay, Input::Balance);
                }
            }
        }
        let shortfall = match !self.is_set_up {
            true => self.set_up(),
            false if self.around.is_stormy() => None,
            false => {
                let shortfall = self.shortfall();
                self.is_over = shortfall.is_none();
                shortfall
            }
        };
        if let Some(shortfall) = shortfall {
            assert!(
                self.around.time < self.around.calm_at + PATIENCE,
                "long after the last fault, {shortfall}"
            );
        }
        self.around.schedule(REVIEW_INTERVAL, Event::Review);
    }

    /// Makes the topics, and then lets the clients and the storm loose.
    fn set_up(&mut self) -> Option<String> {
        let around = &mut self.around;
        let (scenario, image) = (&around.scenario, &around.audit.image);
        if image.nodes().len() < scenario.founders.len() {
            return Some("the cluster has not formed".to_owned());
        }
        let has_group = scenario.place_of(OFFSETS_TOPIC).is_some();
        let changes = scenario.creations();
        if image.topic_count() < changes.len() {
            let through = pick(&mut around.random, &scenario.founders);
            around.tell(through, 0, Input::Ask(changes));
            return Some("the topics have not been made".to_owned());
        }
        around.calm_at = around.time + scenario.storm;
        let has_transactions = scenario.place_of(TRANSACTIONS_TOPIC).is_some();
        for partition in 0..scenario.user_topics() {
            self.clients.push(Clients::new(partition, around));
            around.schedule(0, Event::Client(ClientEvent::Round(partition)));
        }
        self.group = has_group.then(|| Group::new(around));
        self.workers = has_transactions.then(|| Workers::new(around));
        self.operator = around.scenario.changes.map(|it| Operator::new(it, around));
        self.is_set_up = true;
        around.schedule(REVIEW_INTERVAL, Event::Storm);
        None
    }

    fn shortfall(&mut self) -> Option<String> {
        let audit = &self.around.audit;
        let is_absent =
            |&id: &NodeId| !self.nodes[id.0 as usize].is_serving() || !audit.image.is_active(id);
        let in_use = self.around.nodes_that_are(Presence::InUse);
        if let Some(node) = in_use.into_iter().find(is_absent) {
            return Some(format!("node {node} is not active"));
        }
        let of_partition = |partition| {
            let is_served = self.clients.get(partition).is_none_or(Clients::are_served);
            let unserved = (!is_served).then_some("does not serve its producer");
            let shortfall = audit.shortfall(partition, &self.nodes).or(unserved)?;
            Some(format!("t{partition} {shortfall}"))
        };
        let of_group = self.group.as_ref().and_then(Group::shortfall);
        let partitions = 0..self.around.scenario.topics.len();
        if let Some(shortfall) = partitions.into_iter().find_map(of_partition) {
            return Some(shortfall);
        }
        if let Some(operator) = &self.operator {
            let of_cluster = || self.around.shortfall(&self.nodes);
            if let Some(shortfall) = operator.shortfall(&self.around).or_else(of_cluster) {
                return Some(shortfall);
            }
        }
        let of_workers = || (self.workers.as_ref()?).shortfall(&self.nodes, &mut self.around);
        of_group.or_else(of_workers).map(str::to_owned)
    }
}
