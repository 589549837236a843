//! One change to the metadata of 100 nodes and 200,000 partitions of three replicas: deciding it,
//! applying its records and finding the delta. The argument is the number of topics.

use std::collections::BTreeMap;
use std::sync::Mutex;

use divan::Bencher;
use fastrand::Rng;
use ringwake::internals::controller::{
    CLUSTER_VERSIONS, Change, Layout, MAX_PARTITIONS, MAX_TOPICS, NewTopic, Registration, decide,
};
use ringwake::internals::metadata::{Delta, Image, Mover, PartitionState};
use ringwake::internals::partition::Proposal;
use ringwake::internals::protocol::{NodeId, PartitionId};

const NODES: i32 = 100;
/// Each leaves room for one more topic.
const TOPIC_COUNTS: [usize; 3] = [2, 2000, MAX_TOPICS - 1];

fn main() {
    divan::main();
}

fn new_topic(name: String, partitions: usize) -> Change {
    Change::CreateTopic(NewTopic {
        name,
        layout: Layout::Even {
            partitions: partitions as i32,
            replicas: 3,
        },
        settings: Vec::new(),
    })
}

fn start(node: NodeId) -> [Change; 2] {
    let registration = Change::RegisterNode {
        registration: Registration {
            node,
            host: format!("node-{node}.example.com"),
            port: 9092,
            endpoints: Vec::new(),
            peer_address: Some(format!("node-{node}.example.com:9192")),
            rack: Some(format!("rack-{}", node.0 % 5)),
            shards: 8,
            shared_settings: Vec::new(),
        },
        directory_id: node.0 as u64,
        cluster_id: None,
        start_id: 0,
        may_have_lost_writes: false,
        cluster_versions: CLUSTER_VERSIONS,
    };
    let activation = Change::ActivateNode {
        node,
        incarnation: 1,
        log_ends: Vec::new(),
        damaged: Vec::new(),
    };
    [registration, activation]
}

/// One partition short of the limit.
fn build_cluster(topics: usize) -> Image {
    let total = MAX_PARTITIONS - 1;
    let share = |topic| total / topics + usize::from(topic < total % topics);
    let creations = (0..topics).map(|topic| new_topic(format!("topic-{topic}"), share(topic)));
    let changes = (1..=NODES).map(NodeId).flat_map(start).chain(creations);
    let mut random = Rng::with_seed(0);
    changes.fold(Image::default(), |image, change| {
        let decision = decide(&image, &change.into(), &mut random);
        assert!(decision.verdicts[0].is_ok());
        decision.image
    })
}

fn cluster(topics: usize) -> Image {
    static BUILT: Mutex<BTreeMap<usize, Image>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap();
    let image = built.entry(topics).or_insert_with(|| build_cluster(topics));
    image.clone()
}

/// Times a change to a random partition, which includes freeing what it allocated.
fn measure(bencher: Bencher, topics: usize, ask: fn(PartitionId, &PartitionState) -> Change) {
    let image = cluster(topics);
    let partitions: Vec<_> = image.topics().flat_map(|it| it.numbered()).collect();
    let (mut choices, mut ids) = (Rng::with_seed(1), Rng::with_seed(2));
    bencher
        .with_inputs(|| {
            let (id, state) = partitions[choices.usize(..partitions.len())];
            ask(id, state).into()
        })
        .bench_local_values(|request| {
            let decision = decide(&image, &request, &mut ids);
            let next = image.advanced(1, decision.records).unwrap();
            assert_eq!(Delta::between(&image, &next).changed_partitions.len(), 1);
        });
}

#[divan::bench(args = TOPIC_COUNTS, sample_count = 1000)]
fn shrink_isr(bencher: Bencher, topics: usize) {
    measure(bencher, topics, |id, state| Change::AlterPartition {
        id,
        leader: state.isr[0],
        leader_epoch: state.leader_epoch,
        revision: state.revision,
        proposal: Proposal::Isr(vec![(state.isr[0], 1), (state.isr[1], 1)]),
    });
}

#[divan::bench(args = TOPIC_COUNTS, sample_count = 1000)]
fn reassign(bencher: Bencher, topics: usize) {
    measure(bencher, topics, |id, state| {
        let free = (1..=NODES).map(NodeId).filter(|it| !state.isr.contains(it));
        Change::Reassign {
            id,
            target: Some(state.nodes().take(2).chain(free.take(1)).collect()),
            mover: Mover::Balancer,
            may_resize: false,
        }
    });
}

#[divan::bench(args = TOPIC_COUNTS, sample_count = 1000)]
fn create_topic(bencher: Bencher, topics: usize) {
    measure(bencher, topics, |_, _| new_topic("new".into(), 1));
}
