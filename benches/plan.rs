//! A whole plan, and the next wave, for 100 nodes and 200,000 partitions of three replicas.

use divan::Bencher;
use ringwake::internals::controller::balance::{self, Usage};
use ringwake::internals::metadata::{
    BrokerSettings, Duty, Image, Node, NodeStatus, PartitionState, Record, Replica,
};
use ringwake::internals::protocol::{NodeId, TopicId};

const NODES: usize = 100;
const PARTITIONS: usize = 200_000;
const TOPIC_COUNTS: [usize; 2] = [20, 50_000];
const MEAN_PARTITION_BYTES: u64 = 1 << 28;

fn main() {
    divan::main();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Balanced,
    OneJoined,
    /// Into three racks that are not quite of one size.
    OneJoinedWithRacks,
    HalfJoined,
    OneLeaving,
    /// Ten nodes have drives of half the size.
    UnevenDisks,
}

const CASES: [Case; 6] = [
    Case::Balanced,
    Case::OneJoined,
    Case::OneJoinedWithRacks,
    Case::HalfJoined,
    Case::OneLeaving,
    Case::UnevenDisks,
];

fn node(index: usize, case: Case) -> Node {
    Node {
        id: NodeId(index as i32),
        directory_id: 0,
        incarnation: 1,
        start_id: 0,
        host: "localhost".into(),
        port: 9092,
        peer_address: None,
        rack: (case == Case::OneJoinedWithRacks).then(|| format!("rack-{}", index % 3)),
        shards: 8,
        status: NodeStatus::Active,
        cluster_versions: (1, 1),
        shared_settings: Vec::new(),
    }
}

/// Evenly over the first `nodes`, and each replica in another of three racks.
fn partition(number: usize, nodes: usize) -> PartitionState {
    let stride = 3 * (number / nodes % (nodes / 6)) + 1;
    let isr = (0..3).map(|replica| NodeId(((number + replica * stride) % nodes) as i32));
    let isr: Vec<_> = isr.collect();
    PartitionState {
        replicas: isr.iter().map(|&node| Replica { node, slot: 0 }).collect(),
        leader: Some(isr[0]),
        isr,
        ..PartitionState::default()
    }
}

fn cluster(case: Case, topics: usize) -> (Image, Usage) {
    let loaded = match case {
        Case::OneJoined | Case::OneJoinedWithRacks => NODES - 1,
        Case::HalfJoined => NODES / 2,
        _ => NODES,
    };
    let mut records: Vec<_> = (0..NODES).map(|it| Record::Node(node(it, case))).collect();
    let mut partitions = (0..PARTITIONS).map(|number| partition(number, loaded));
    for topic in 0..topics {
        let id = TopicId((topic as u128 + 1).to_be_bytes());
        let own = partitions.by_ref().take(PARTITIONS / topics).collect();
        records.push(Record::TopicCreated((id, format!("topic-{topic}"))));
        records.push(Record::PartitionsAdded((id, own)));
    }
    if case == Case::OneLeaving {
        records.push(Record::Duty((NodeId(0), Duty::Leaving)));
    }
    let image = Image::default().advanced(1, records).unwrap();

    let mut random = fastrand::Rng::with_seed(0);
    let ids = image.topics().flat_map(|topic| topic.numbered());
    let sizes = ids.map(|(id, _)| (id, random.u64(..2 * MEAN_PARTITION_BYTES)));
    let capacity = |node: &Node| match case {
        Case::UnevenDisks if node.id.0 < 10 => 4 << 40,
        _ => 8 << 40,
    };
    let usage = Usage {
        partition_bytes: sizes.collect(),
        capacity_bytes: image.nodes().map(|it| (it.id, capacity(it))).collect(),
        ..Usage::default()
    };
    (image, usage)
}

#[divan::bench(args = CASES, consts = TOPIC_COUNTS, sample_count = 5)]
fn plan<const TOPICS: usize>(bencher: Bencher, case: Case) {
    let ((image, usage), settings) = (cluster(case, TOPICS), BrokerSettings::default());
    bencher.bench(|| {
        let plan = balance::plan(&image, &usage, &settings);
        assert_eq!(plan.steps.is_empty(), case == Case::Balanced);
        plan
    });
}

#[divan::bench(args = CASES, sample_count = 5)]
fn next_changes(bencher: Bencher, case: Case) {
    let ((image, usage), settings) = (cluster(case, TOPIC_COUNTS[0]), BrokerSettings::default());
    bencher.bench(|| balance::next_changes(&image, &usage, &settings));
}
