//! The clients of each partition: an idempotent producer, an `acks=1` producer, a consumer, and
//! someone who deletes records. They reach every node, also one that is cut off from its peers.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use ringwake::internals::partition::Acks;
use ringwake::internals::protocol::batch::{Batch, BatchBuilder, Clearance};
use ringwake::internals::protocol::{
    Compression, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId,
};

use crate::event::{Event, MILLISECOND, Micros, SECOND, ShardInput};
use crate::groups::GroupEvent;
use crate::node::{Edit, Entry, Node};
use crate::scenario::pick;
use crate::surroundings::{Condition, Surroundings};
use crate::transactions::{TransactionEvent, Waiter};

const MAX_IN_FLIGHT: usize = 5;
const REQUEST_TIMEOUT: Micros = SECOND;

#[derive(Debug)]
pub enum ClientEvent {
    /// The partition's clients do their next round of work.
    Round(usize),
    /// Some batches at once, just ahead of a fault or in the middle of a change.
    Burst(usize),
    Reply(usize, Reply),
    /// Send again, unless the producer has since begun a later attempt than this.
    Retry(usize, u32),
    Group(GroupEvent),
    Transaction(TransactionEvent),
}

pub struct Produce {
    pub partition: usize,
    pub acks: Acks,
    pub batch: Batch,
    pub content: u32,
    pub clearance: Option<Clearance>,
    pub origin: Origin,
}

pub enum Origin {
    /// The partition's own coordinator, which watches the high watermark.
    Coordinator,
    /// A producer that waits for no answer.
    Heedless,
    Idempotent {
        attempt: u32,
        /// Every earlier batch of its producer had been acknowledged when it was sent.
        is_next: bool,
    },
    Transaction(Waiter),
}

#[derive(Debug)]
pub struct Reply {
    content: u32,
    attempt: u32,
    code: ErrorCode,
    /// The newest leader has refused the sequence that had to come next.
    is_fatal: bool,
}

impl fmt::Debug for Produce {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (partition, content, acks) = (self.partition, self.content, self.acks);
        let header = &self.batch.header;
        let (producer, sequence) = (header.producer_id(), header.base_sequence());
        write!(
            out,
            "t{partition} batch {content}, acks {acks:?}, producer {producer}, sequence {sequence}"
        )
    }
}

impl Produce {
    pub fn from_broker(partition: usize, batch: Batch, around: &mut Surroundings) -> Self {
        around.bodies.push(batch.body.clone());
        Self {
            partition,
            acks: Acks::All,
            batch,
            content: around.bodies.len() as u32 - 1,
            clearance: None,
            origin: Origin::Coordinator,
        }
    }

    pub fn in_transaction(
        partition: usize,
        batch: Batch,
        content: usize,
        clearance: Option<Clearance>,
        waiter: Waiter,
    ) -> Self {
        Self {
            partition,
            acks: Acks::All,
            batch,
            content: content as u32,
            clearance,
            origin: Origin::Transaction(waiter),
        }
    }

    pub fn turn_away(self, around: &mut Surroundings) {
        self.answer(ErrorCode::NOT_LEADER_OR_FOLLOWER, LeaderEpoch::NONE, around);
    }

    pub fn answer(self, code: ErrorCode, epoch: LeaderEpoch, around: &mut Surroundings) {
        let (attempt, is_next) = match self.origin {
            Origin::Coordinator | Origin::Heedless => return,
            Origin::Transaction(waiter) => return waiter.answer(code, around),
            Origin::Idempotent { .. } if around.is_stormy() && around.one_in(30) => return,
            Origin::Idempotent { attempt, is_next } => (attempt, is_next),
        };
        let reply = Reply {
            content: self.content,
            attempt,
            code,
            is_fatal: code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
                && is_next
                && epoch == around.audit.epoch(self.partition),
        };
        let delay = around.delay(around.scenario.network_delay);
        around.schedule(
            delay,
            Event::Client(ClientEvent::Reply(self.partition, reply)),
        );
    }
}

pub struct Clients {
    partition: usize,
    /// The newest leader that they have heard of.
    leader: Option<(LeaderEpoch, NodeId)>,
    contents: u32,
    producer: Producer,
    attempt: u32,
    /// When the latest request of this attempt arrives. A connection keeps their order.
    last_arrival: Micros,
    is_backing_off: bool,
    /// What the consumer has seen, by offset.
    seen: BTreeMap<Offset, Entry>,
    /// The first batch that was made after the storm, and the latest that was acknowledged.
    first_in_calm: Option<u32>,
    acknowledged: u32,
}

struct Producer {
    id: ProducerId,
    next_sequence: i32,
    /// A partition takes any sequence from a producer that it does not know, so until then only
    /// one batch is in flight.
    is_known: bool,
    /// From the oldest that is unacknowledged.
    window: VecDeque<Pending>,
}

struct Pending {
    batch: Batch,
    content: u32,
    is_acknowledged: bool,
}

impl Producer {
    fn new(around: &mut Surroundings) -> Self {
        Self {
            id: ProducerId(around.random.u32(..).into()),
            next_sequence: 0,
            is_known: false,
            window: VecDeque::new(),
        }
    }
}

impl Clients {
    pub fn new(partition: usize, around: &mut Surroundings) -> Self {
        Self {
            partition,
            leader: None,
            contents: 0,
            producer: Producer::new(around),
            attempt: 0,
            last_arrival: 0,
            is_backing_off: false,
            seen: BTreeMap::new(),
            first_in_calm: None,
            acknowledged: 0,
        }
    }

    /// Whether a batch made after the storm has been acknowledged, and so every one before it.
    pub fn are_served(&self) -> bool {
        (self.first_in_calm).is_some_and(|first| first <= self.acknowledged)
            && self.producer.window.is_empty()
    }

    pub fn round(&mut self, nodes: &mut [Node], around: &mut Surroundings) {
        if around.is_stormy() {
            self.burst(nodes, around);
        } else if !self.are_served() && self.producer.window.is_empty() {
            self.first_in_calm = Some(self.contents + 1);
            self.produce_idempotently(around);
        }
        let reached = nodes.iter_mut().filter(|node| {
            around.hosts[node.id.0 as usize].condition == Condition::Running
                && node.shard.replicas[self.partition].leader().is_some()
        });
        let reached: Vec<_> = reached.collect();
        if let Some(node) = around.random.choice(reached) {
            self.consume(node, around);
            if around.is_stormy() && around.one_in(8) {
                self.delete_records(node, around);
            }
        }
        let pause = match around.is_stormy() {
            true => {
                around.random.u64(..500 * MILLISECOND) * around.scenario.loaded_partitions() as u64
            }
            false => 200 * MILLISECOND,
        };
        around.schedule(pause, Event::Client(ClientEvent::Round(self.partition)));
    }

    pub fn burst(&mut self, nodes: &[Node], around: &mut Surroundings) {
        if self.leader.is_none() || around.random.bool() {
            self.refresh(nodes, around);
        }
        for _ in 0..pick(&mut around.random, [1, 1, 2, 3, 7]) {
            if around.one_in(3) {
                let (batch, content) = self.new_batch(around);
                self.send(batch, content, Acks::Leader, around);
            } else {
                self.produce_idempotently(around);
            }
        }
    }

    pub fn handle_reply(&mut self, reply: Reply, around: &mut Surroundings) {
        let producer = &mut self.producer;
        let Some(pending) = (producer.window.iter_mut()).find(|it| it.content == reply.content)
        else {
            return;
        };
        if !reply.code.is_error() {
            (pending.is_acknowledged, producer.is_known) = (true, true);
            self.acknowledged = self.acknowledged.max(reply.content);
            while producer
                .window
                .pop_front_if(|it| it.is_acknowledged)
                .is_some()
            {}
        } else if reply.is_fatal {
            assert!(
                around.audit.may_have_forgotten(producer.id),
                "t{}: batch {} comes next, but is refused as out of order",
                self.partition,
                reply.content
            );
            *producer = Producer::new(around);
        } else if reply.attempt == self.attempt && !self.is_backing_off {
            self.is_backing_off = true;
            let pause = around.random.u64(..400 * MILLISECOND);
            self.retry_after(pause, around);
        }
    }

    pub fn retry(&mut self, attempt: u32, nodes: &[Node], around: &mut Surroundings) {
        if attempt != self.attempt || self.producer.window.is_empty() {
            self.is_backing_off &= attempt != self.attempt;
            return;
        }
        self.refresh(nodes, around);
        (self.attempt, self.last_arrival, self.is_backing_off) = (attempt + 1, 0, false);
        let window = self.producer.window.iter().filter(|it| !it.is_acknowledged);
        let again: Vec<_> = window.map(|it| (it.batch.clone(), it.content)).collect();
        for (batch, content) in again {
            self.send(batch, content, Acks::All, around);
        }
        self.retry_after(REQUEST_TIMEOUT, around);
    }

    fn retry_after(&self, pause: Micros, around: &mut Surroundings) {
        let retry = ClientEvent::Retry(self.partition, self.attempt);
        around.schedule(pause, Event::Client(retry));
    }

    fn produce_idempotently(&mut self, around: &mut Surroundings) {
        if self.producer.window.is_empty() {
            if around.audit.may_have_forgotten(self.producer.id) {
                self.producer = Producer::new(around);
            }
            (self.attempt, self.is_backing_off) = (self.attempt + 1, false);
            self.retry_after(REQUEST_TIMEOUT, around);
        } else if !self.producer.is_known || self.producer.window.len() == MAX_IN_FLIGHT {
            return;
        }
        let (mut batch, content) = self.new_batch(around);
        let producer = &mut self.producer;
        batch.set_producer(producer.id, 0, producer.next_sequence);
        producer.next_sequence += batch.header.record_count();
        producer.window.push_back(Pending {
            batch: batch.clone(),
            content,
            is_acknowledged: false,
        });
        self.send(batch, content, Acks::All, around);
    }

    fn new_batch(&mut self, around: &mut Surroundings) -> (Batch, u32) {
        let mut builder = BatchBuilder::new();
        for _ in 0..around.random.u8(1..=3) {
            builder.append(0, None, None, []);
        }
        self.contents += 1;
        (builder.finish(Compression::None), self.contents)
    }

    fn send(&mut self, batch: Batch, content: u32, acks: Acks, around: &mut Surroundings) {
        let Some((_, leader)) = self.leader else {
            return;
        };
        let request = Produce {
            partition: self.partition,
            acks,
            batch,
            content,
            clearance: None,
            origin: match acks {
                Acks::All => Origin::Idempotent {
                    attempt: self.attempt,
                    is_next: (self.producer.window.front()).is_some_and(|it| it.content == content),
                },
                _ => Origin::Heedless,
            },
        };
        let arrival = around.time + around.delay(around.scenario.network_delay);
        self.last_arrival = self.last_arrival.max(arrival);
        let delay = self.last_arrival - around.time;
        around.tell_shard(leader, delay, ShardInput::Produce(request));
    }

    fn refresh(&mut self, nodes: &[Node], around: &mut Surroundings) {
        let name = around.scenario.topics[self.partition].name.clone();
        self.leader = self.leader.max(find_leader(&name, nodes, around));
    }

    /// Reads again from somewhere, at a node that believes it leads.
    fn consume(&mut self, node: &Node, around: &mut Surroundings) {
        let (partition, audit) = (self.partition, &mut around.audit);
        let replica = &node.shard.replicas[partition];
        let (log, leader) = (&replica.log, replica.leader().expect("it leads"));
        if let Some(end) = leader.certain_high_watermark() {
            audit.report_end(partition, leader.epoch(), end);
        }
        let from = Offset(around.random.i64(log.start.0..=log.end.0));
        for entry in log.read(log.between(from, log.history.high_watermark)) {
            entry.check_intact("served");
            audit.count("consumed batches");
            if let Some(earlier) = self.seen.insert(entry.base, *entry) {
                assert!(
                    earlier.append == entry.append
                        || audit.excuses(partition, &earlier)
                        || audit.excuses(partition, entry),
                    "t{partition}: a consumer saw {earlier:?}, and now sees {entry:?}"
                );
            }
        }
    }

    fn delete_records(&self, node: &mut Node, around: &mut Surroundings) {
        let log = &node.shard.replicas[self.partition].log;
        let committed = log.history.high_watermark;
        let start = match around.random.bool() {
            true => committed,
            false => Offset(around.random.i64(0..=committed.0)),
        };
        around.audit.delete_below(self.partition, start);
        node.shard.edit(self.partition, Edit::Trim(start), around);
    }
}

/// Asks two nodes for metadata, which may be stale.
pub fn find_leader(
    topic: &str,
    nodes: &[Node],
    around: &mut Surroundings,
) -> Option<(LeaderEpoch, NodeId)> {
    let mut ask = || {
        let image = nodes[around.random.usize(..nodes.len())]
            .shard
            .image
            .as_ref()?;
        let state = image.topic(topic)?.partition(0)?;
        Some((state.leader_epoch, state.leader?))
    };
    ask().max(ask())
}
