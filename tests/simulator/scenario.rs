//! What a seed fixes before the cluster starts: its size, its topics, and how harsh its world is.

use std::sync::Arc;

use fastrand::Rng;
use ringwake::internals::controller::{Change, Edit, Layout, NewTopic, Operation};
use ringwake::internals::metadata::{NodeSettings, is_internal_topic};
use ringwake::internals::protocol::NodeId;

use crate::event::{MILLISECOND, Micros, SECOND};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

#[derive(Debug)]
pub struct Scenario {
    pub nodes: Vec<NodeId>,
    /// How far each node's wall clock is ahead.
    pub clock_leads_ms: Vec<i64>,
    /// Each has one partition, and the internal ones come last. Everywhere else a partition goes by
    /// its place here.
    pub topics: Vec<Topic>,
    pub settings: Arc<NodeSettings>,
    /// How long faults go on once the topics exist.
    pub storm: Micros,
    pub between_faults: Micros,
    pub has_faults_while_forming: bool,
    /// An operator changes `min.insync.replicas` during the storm.
    pub changes_minimum: bool,
    pub network_delay: Micros,
    pub disk_delay: Micros,
    /// One in this many delays is far longer than usual.
    pub spike_odds: u32,
    /// Of a hundred control messages.
    pub lost_messages: u8,
}

#[derive(Debug)]
pub struct Topic {
    pub name: String,
    pub replicas: Vec<NodeId>,
    pub min_in_sync: usize,
    pub write_caching: bool,
    flush_ms: u32,
}

impl Scenario {
    pub fn draw(random: &mut Rng) -> Self {
        let nodes: Vec<_> = (0..pick(random, [3, 3, 3, 4, 5])).map(NodeId).collect();
        let lowest_minimum = random.usize(1..=2);
        let (internal, count): (&[&str], _) = match random.u8(..8) {
            0..3 => (&[], random.usize(1..=3)),
            3..6 => (&[OFFSETS_TOPIC], random.usize(1..=3)),
            _ => (&[OFFSETS_TOPIC, TRANSACTIONS_TOPIC], random.usize(3..=4)),
        };
        let topics = (0..count).map(|place| {
            let mut replicas = nodes.clone();
            random.shuffle(&mut replicas);
            replicas.truncate(pick(random, [2, 3, 3]));
            Topic {
                name: format!("t{place}"),
                replicas,
                min_in_sync: pick(random, [1, 1, 2, 2, 3]).max(lowest_minimum),
                write_caching: random.u8(..4) == 0,
                flush_ms: pick(random, [50, 1000, 1000]),
            }
        });
        let mut topics: Vec<_> = topics.collect();
        for (topic, &name) in topics[count - internal.len()..].iter_mut().zip(internal) {
            (topic.name, topic.write_caching) = (name.into(), false);
        }
        let settings = [
            ("replica.lag.time.max.ms", ["200", "1000", "10000"]),
            ("broker.session.timeout.ms", ["600", "1200", "1200"]),
            ("leader.imbalance.check.interval.seconds", ["1", "2", "5"]),
            ("group.initial.rebalance.delay.ms", ["0", "0", "200"]),
            ("transactional.id.expiration.ms", ["1500", "60000", "60000"]),
            ("group.min.session.timeout.ms", ["1000"; 3]),
            (
                "group.consumer.session.timeout.ms",
                ["1500", "2500", "2500"],
            ),
        ];
        let settings = settings.map(|(name, values)| (name, pick(random, values)));
        // A transaction takes many round trips to several partitions. Few would end in a slow world.
        let is_swift = internal.contains(&TRANSACTIONS_TOPIC) && random.u8(..4) > 0;
        let delays = if is_swift { 2 } else { 3 };
        let skew_ms = pick(random, [1, 50, 3000]);
        Self {
            clock_leads_ms: nodes.iter().map(|_| random.i64(0..skew_ms)).collect(),
            nodes,
            topics,
            settings: Arc::new(NodeSettings::parse(settings).unwrap()),
            storm: random.u64(3 * SECOND..8 * SECOND),
            between_faults: pick(random, [600, 1200, 2400]) * MILLISECOND,
            has_faults_while_forming: random.u8(..8) == 0,
            changes_minimum: random.u8(..6) == 0,
            network_delay: pick(random, &[200, 2000, 10_000][..delays]),
            disk_delay: pick(random, &[200, 2000, 20_000][..delays]),
            spike_odds: if is_swift { 400 } else { 40 },
            lost_messages: pick(random, [0, 0, 2, 10]),
        }
    }

    /// About as long as it takes to commit a write, without faults.
    pub fn commit_time(&self) -> Micros {
        3 * (self.network_delay + self.disk_delay)
    }

    pub fn user_topics(&self) -> usize {
        self.topics.iter().filter(|it| !it.is_internal()).count()
    }

    pub fn place_of(&self, topic: &str) -> Option<usize> {
        self.topics.iter().position(|it| it.name == topic)
    }

    /// How many replicas must lose a committed batch before the partition may. Lowering the
    /// minimum forgets the eligible replicas, which can leave the leader as the only candidate.
    pub fn copies(&self, partition: usize) -> usize {
        let topic = &self.topics[partition];
        match self.changes_minimum {
            true => 1,
            false => topic.min_in_sync.min(topic.replicas.len()),
        }
    }
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub fn creation(&self) -> Change {
        let create = match self.is_internal() {
            true => Change::CreateInternalTopic,
            false => Change::CreateTopic,
        };
        create(NewTopic {
            name: self.name.clone(),
            layout: Layout::Assigned(vec![(0, self.replicas.clone())]),
            settings: vec![
                set("min.insync.replicas", self.min_in_sync),
                set("write.caching", self.write_caching),
                set("flush.ms", self.flush_ms),
            ],
        })
    }
}

pub fn set(name: &str, value: impl ToString) -> Edit {
    Edit {
        name: name.to_owned(),
        operation: Operation::Set(value.to_string()),
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: impl AsRef<[T]>) -> T {
    let choices = choices.as_ref();
    choices[random.usize(..choices.len())]
}
