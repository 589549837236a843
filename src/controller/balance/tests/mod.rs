mod plans;
mod properties;
mod waves;

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::controller::placement::{Slots, seat, spread};
use crate::metadata::{Duty, Node, NodeStatus, PartitionState, Record};
use crate::protocol::{NodeId, PartitionId, TopicId};

const GIB: u64 = 1 << 30;

fn ids(nodes: &[i32]) -> Vec<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

#[derive(Clone, Default)]
struct World {
    image: Image,
    usage: Usage,
    settings: BrokerSettings,
}

impl World {
    /// Nodes 1 to `count`, which name no rack.
    fn with_nodes(count: usize) -> Self {
        let mut world = Self::default();
        for _ in 0..count {
            world.join(None);
        }
        world
    }

    fn apply(&mut self, record: Record) {
        self.image.apply(record).unwrap();
    }

    fn join(&mut self, rack: Option<String>) -> NodeId {
        let id = self.image.unused_node_id();
        self.apply(Record::Node(Node {
            id,
            directory_id: 0,
            incarnation: 1,
            start_id: 0,
            host: "localhost".into(),
            port: 9092,
            peer_address: None,
            rack,
            shards: 1,
            status: NodeStatus::Active,
            cluster_versions: (1, 1),
            shared_settings: Vec::new(),
        }));
        id
    }

    fn set_status(&mut self, node: i32, status: NodeStatus) {
        let node = self.image.node(NodeId(node)).unwrap().clone();
        self.apply(Record::Node(Node { status, ..node }));
    }

    fn set_duty(&mut self, node: i32, duty: Duty) {
        self.apply(Record::Duty((NodeId(node), duty)));
    }

    fn add_topic(&mut self, name: &str, assignments: &[Vec<NodeId>]) {
        let id = TopicId((self.image.topic_count() as u128 + 1).to_be_bytes());
        self.apply(Record::TopicCreated((id, name.into())));
        let partitions = seat(&self.image, assignments, false, &mut Slots::default());
        self.apply(Record::PartitionsAdded((id, partitions)));
    }

    /// Where the controller would put it.
    fn create(&mut self, name: &str, partitions: usize, replicas: usize) {
        let assignments = spread(&self.image, None, partitions, replicas).unwrap();
        self.add_topic(name, &assignments);
    }

    /// Anywhere, and on the first nodes more often than on the last.
    fn scatter(&mut self, partitions: usize, replicas: usize, random: &mut Rng) {
        let mut nodes: Vec<_> = self.image.nodes().map(|node| node.id).collect();
        let assignments = (0..partitions).map(|_| {
            nodes.sort_by_cached_key(|node| random.i32(0..100 * node.0));
            nodes[..replicas].to_vec()
        });
        let assignments: Vec<_> = assignments.collect();
        self.add_topic(&format!("t{}", self.image.topic_count()), &assignments);
    }

    fn partition_ids(&self) -> Vec<PartitionId> {
        let numbered = self.image.topics().flat_map(|topic| topic.numbered());
        numbered.map(|(id, _)| id).collect()
    }

    fn edit(&mut self, id: PartitionId, change: impl FnOnce(&mut PartitionState)) {
        let mut state = self.image.partition(id).unwrap().clone();
        change(&mut state);
        self.apply(Record::PartitionsReplaced(vec![(id, state)]));
    }

    fn give_capacity(&mut self, bytes: u64) {
        let nodes = self.image.nodes();
        self.usage.capacity_bytes = nodes.map(|node| (node.id, bytes)).collect();
    }

    fn plan(&self) -> Plan {
        plan(&self.image, &self.usage, &self.settings)
    }

    /// Carries out the whole plan at once, and checks what holds of every plan.
    #[track_caller]
    fn balance(&mut self) -> Plan {
        let plan = self.plan();
        assert!(plan.nodes.iter().map(|it| it.before).eq(self.holdings()));
        for step in &plan.steps {
            let state = self.image.partition(step.id).unwrap();
            assert!(state.destination().eq(step.from.iter().copied()));
            let is_repeat = |at| step.to[..at].contains(&step.to[at]);
            assert!(!(0..step.to.len()).any(is_repeat), "{step:?}");
            for &node in step.to.iter().filter(|it| !step.from.contains(it)) {
                assert!(self.image.is_active(node) && self.image.duty(node) == Duty::Regular);
            }
            let (to, slots) = (std::slice::from_ref(&step.to), &mut Slots::default());
            let moved = seat(&self.image, to, state.is_pinned, slots).remove(0);
            self.edit(step.id, |state| *state = moved);
        }
        assert!(plan.nodes.iter().map(|it| it.after).eq(self.holdings()));
        assert_eq!(self.plan().steps, [], "after its own plan");
        plan
    }

    /// In order of node, counted afresh.
    fn holdings(&self) -> Vec<Holding> {
        let nodes = self.image.nodes();
        let mut all: BTreeMap<_, _> = nodes.map(|it| (it.id, Holding::default())).collect();
        for (id, state) in self.image.topics().flat_map(|topic| topic.numbered()) {
            for (position, node) in state.destination().enumerate() {
                let holding = all.get_mut(&node).unwrap();
                holding.replicas += 1;
                holding.leaders += u32::from(position == 0);
                holding.bytes += self.usage.partition_bytes.get(&id).unwrap_or(&0);
            }
        }
        all.into_values().collect()
    }

    fn replicas(&self) -> Vec<u32> {
        self.holdings().iter().map(|it| it.replicas).collect()
    }

    fn leaders(&self) -> Vec<u32> {
        self.holdings().iter().map(|it| it.leaders).collect()
    }

    #[track_caller]
    fn assert_even(&self) {
        let (replicas, leaders) = (self.replicas(), self.leaders());
        assert!(range(&replicas) <= 1, "replicas {replicas:?}");
        assert!(range(&leaders) <= 1, "leaders {leaders:?}");
    }
}

fn range(counts: &[u32]) -> u32 {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

/// How many replicas the plan makes anew.
fn copies(plan: &Plan) -> u32 {
    let new = |step: &Step| step.to.iter().filter(|it| !step.from.contains(it)).count() as u32;
    plan.steps.iter().map(new).sum()
}

/// No plan can bring these within one of each other with fewer copies.
fn fewest_copies(counts: &[u32]) -> u32 {
    let (total, nodes) = (counts.iter().sum::<u32>(), counts.len() as u32);
    let above = counts
        .iter()
        .map(|it| it.saturating_sub(total.div_ceil(nodes)));
    let below = counts.iter().map(|&it| (total / nodes).saturating_sub(it));
    above.sum::<u32>().max(below.sum())
}

/// Runs a case for each seed, and names the seed of one that fails.
fn for_seeds(count: u64, case: impl Fn(&mut Rng)) {
    for seed in 0..count {
        let run = std::panic::AssertUnwindSafe(|| case(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
    }
}
