//! What a seed fixes before the cluster starts: its size, its topics, and how harsh its world is.

use std::sync::Arc;

use fastrand::Rng;
use ringwake::internals::controller::{Change, Edit, Layout, NewTopic, Operation};
use ringwake::internals::metadata::{Image, NodeSettings, PartitionState, is_internal_topic};
pub use ringwake::internals::metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use ringwake::internals::protocol::{NodeId, PartitionId};

use crate::event::{MILLISECOND, Micros, SECOND};
use crate::groups;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its nodes and replicas stay where they are.
    Steady,
    /// Nodes come and go, replicas move, and disks fill, rot and fail.
    Changing,
}

#[derive(Debug)]
pub struct Scenario {
    /// The founders, and then those that may join.
    pub nodes: Vec<NodeId>,
    pub founders: Vec<NodeId>,
    /// `None` in a steady cluster.
    pub changes: Option<Changes>,
    /// How far each node's wall clock is ahead.
    pub clock_leads_ms: Vec<i64>,
    /// One for each partition: those with clients, the internal ones, and in a changing cluster
    /// the group's, which stay empty. Everywhere else a partition goes by its place here.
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

#[derive(Clone, Copy, Debug)]
pub struct Changes {
    pub harm: Harm,
    pub racks: i32,
    pub voters: usize,
    pub between_operations: Micros,
    /// The longest wait between two feeds to a replica that is being added, in the storm.
    pub move_pause: Micros,
    /// The balancer expects every fenced node back while the storm lasts.
    pub awaits_targets: bool,
}

/// The worst that happens to stored batches. It limits how far the operator may thin out copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// A partition may go down to one replica, and the cluster to one node.
    None,
    /// Batches are damaged. No partition goes below two replicas.
    Rot,
    /// Logs, drives and nodes are lost too. Every minimum is two or more.
    Loss,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub index: i32,
    /// At first. Unless it is pinned, only their number counts.
    replicas: Vec<NodeId>,
    is_pinned: bool,
    min_in_sync: Option<usize>,
    pub write_caching: bool,
    flush_ms: u32,
}

impl Changes {
    fn draw(random: &mut Rng) -> Self {
        Self {
            harm: pick(random, [Harm::None, Harm::Rot, Harm::Loss, Harm::Loss]),
            racks: pick(random, [0, 0, 2, 3]),
            voters: pick(random, [3, 3, 3, 5]),
            between_operations: pick(random, [400, 1200]) * MILLISECOND,
            move_pause: pick(random, [5, 200, 800]) * MILLISECOND,
            awaits_targets: random.bool(),
        }
    }
}

impl Scenario {
    pub fn draw(kind: Kind, random: &mut Rng) -> Self {
        let changes = (kind == Kind::Changing).then(|| Changes::draw(random));
        let harm = changes.map(|it| it.harm);
        let (founders, spares) = match kind {
            Kind::Steady => (pick(random, [3, 3, 3, 4, 5]), 0),
            Kind::Changing => pick(random, [(1, 3), (1, 4), (3, 1), (3, 2), (4, 1), (5, 1)]),
        };
        let nodes: Vec<_> = (0..founders + spares).map(NodeId).collect();
        let founders = nodes[..founders as usize].to_vec();
        let lowest_minimum = match harm {
            Some(Harm::Loss) => 2,
            _ => random.usize(1..=2),
        };
        let has_default_minimum = harm.is_some_and(|it| it < Harm::Loss) && random.bool();
        let (internal, count): (&[&str], _) = match random.u8(..8) {
            0..3 => (&[], random.usize(1..=3)),
            3..6 => (&[OFFSETS_TOPIC], random.usize(1..=3)),
            _ => (&[OFFSETS_TOPIC, TRANSACTIONS_TOPIC], random.usize(3..=4)),
        };
        let mut draw_topic = |place| {
            let mut replicas = founders.clone();
            random.shuffle(&mut replicas);
            replicas.truncate(pick(random, [2, 3, 3]));
            let minimum = pick(random, [1, 1, 2, 2, 3]).max(lowest_minimum);
            Topic {
                name: format!("t{place}"),
                index: 0,
                replicas,
                is_pinned: kind == Kind::Steady || random.u8(..4) == 0,
                min_in_sync: (!has_default_minimum).then_some(minimum),
                write_caching: random.u8(..4) == 0,
                flush_ms: pick(random, [50, 1000, 1000]),
            }
        };
        let mut topics: Vec<_> = (0..count).map(&mut draw_topic).collect();
        for (topic, &name) in topics[count - internal.len()..].iter_mut().zip(internal) {
            (topic.name, topic.write_caching) = (name.into(), false);
        }
        // Moves end only for partitions that nodes store.
        if kind == Kind::Changing && !internal.is_empty() {
            let model = draw_topic(count);
            topics.extend((0..groups::PARTITIONS).map(|index| Topic {
                name: groups::TOPIC.into(),
                index,
                is_pinned: false,
                ..model.clone()
            }));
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
        let mut settings = Vec::from(settings.map(|(name, values)| (name, pick(random, values))));
        if let Some(changes) = changes {
            let voters = if changes.voters == 5 { "5" } else { "3" };
            settings.extend([
                ("controller.voter.count", voters),
                ("controller.voter.replace.ms", "2000"),
                ("balancer.max.moves", pick(random, ["1", "2", "16"])),
                ("balancer.enable", pick(random, ["true", "true", "false"])),
            ]);
        }
        // A transaction takes many round trips to several partitions. Few would end in a slow world.
        let is_swift = internal.contains(&TRANSACTIONS_TOPIC) && random.u8(..4) > 0;
        let delays = if is_swift { 2 } else { 3 };
        let skew_ms = pick(random, [1, 50, 3000]);
        Self {
            clock_leads_ms: nodes.iter().map(|_| random.i64(0..skew_ms)).collect(),
            nodes,
            founders,
            changes,
            topics,
            settings: Arc::new(NodeSettings::parse(settings).unwrap()),
            storm: random.u64(3 * SECOND..8 * SECOND),
            between_faults: pick(random, [600, 1200, 2400]) * MILLISECOND,
            has_faults_while_forming: random.u8(..8) == 0,
            changes_minimum: random.u8(..6) == 0 && harm != Some(Harm::Loss),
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
        let is_users = |it: &&Topic| !it.is_internal() && it.name != groups::TOPIC;
        self.topics.iter().filter(is_users).count()
    }

    /// How many partitions take writes. They come first.
    pub fn loaded_partitions(&self) -> usize {
        self.place_of(groups::TOPIC).unwrap_or(self.topics.len())
    }

    pub fn creations(&self) -> Vec<Change> {
        let firsts = self.topics.iter().filter(|it| it.index == 0);
        let mut changes: Vec<_> = firsts.map(Topic::creation).collect();
        if self.changes.is_none() && self.place_of(OFFSETS_TOPIC).is_some() {
            changes.push(groups::Group::topic_creation());
        }
        changes
    }

    pub fn rack(&self, node: NodeId) -> Option<String> {
        let rack = node.0.checked_rem(self.changes?.racks)?;
        Some(format!("rack{rack}"))
    }

    pub fn place_of(&self, topic: &str) -> Option<usize> {
        self.topics.iter().position(|it| it.name == topic)
    }

    /// How many replicas must lose a committed batch before the partition may. Lowering the
    /// minimum forgets the eligible replicas, which can leave the leader as the only candidate.
    pub fn copies(&self, partition: usize, state: &PartitionState) -> usize {
        match self.changes_minimum {
            true => 1,
            false => state.min_insync_replicas(self.topics[partition].min_in_sync),
        }
    }
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub fn find<'a>(&self, image: &'a Image) -> Option<(PartitionId, &'a PartitionState)> {
        let (topic, index) = (image.topic(&self.name)?, self.index);
        let id = PartitionId {
            topic: topic.id,
            index,
        };
        Some((id, topic.partition(index)?))
    }

    fn creation(&self) -> Change {
        let create = match self.is_internal() {
            true => Change::CreateInternalTopic,
            false => Change::CreateTopic,
        };
        let layout = match self.is_pinned {
            true => Layout::Assigned(vec![(0, self.replicas.clone())]),
            false => Layout::Even {
                partitions: match self.name == groups::TOPIC {
                    true => groups::PARTITIONS,
                    false => 1,
                },
                replicas: self.replicas.len() as i16,
            },
        };
        let mut settings = vec![
            set("write.caching", self.write_caching),
            set("flush.ms", self.flush_ms),
        ];
        settings.extend(self.min_in_sync.map(|it| set("min.insync.replicas", it)));
        create(NewTopic {
            name: self.name.clone(),
            layout,
            settings,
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
