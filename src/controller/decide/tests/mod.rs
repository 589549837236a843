mod access;
mod ailments;
mod duties;
mod elections;
mod invariants;
mod moves;
mod nodes;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::controller::{Edit, Layout, NewTopic, Operation, Reason, Registration};
use crate::metadata::{Ailment, Delta, Duty, Mover, NodeSettings, PartitionState};
use crate::protocol::NodeId;

pub fn register(node: i32, rack: Option<&str>) -> Change {
    Change::RegisterNode {
        registration: Registration {
            endpoints: Vec::new(),
            node: NodeId(node),
            host: "localhost".into(),
            port: 9092,
            peer_address: None,
            rack: rack.map(str::to_owned),
            shards: 3,
            shared_settings: Vec::new(),
        },
        directory_id: node as u64,
        cluster_id: None,
        start_id: 0,
        may_have_lost_writes: false,
        cluster_versions: CLUSTER_VERSIONS,
    }
}

pub fn activate(node: i32, incarnation: u64) -> Change {
    Change::ActivateNode {
        node: NodeId(node),
        incarnation,
        log_ends: Vec::new(),
        damaged: Vec::new(),
    }
}

pub fn create(name: &str, partitions: i32, replicas: i16) -> Change {
    let layout = Layout::Even {
        partitions,
        replicas,
    };
    create_as(name, layout)
}

pub fn delete(name: &str) -> Change {
    Change::DeleteTopic(TopicSelector::Name(name.into()))
}

fn create_as(name: &str, layout: Layout) -> Change {
    Change::CreateTopic(NewTopic {
        name: name.into(),
        layout,
        settings: Vec::new(),
    })
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn assign(partitions: &[(i32, &[i32])]) -> Change {
    let indexed = partitions.iter().map(|(index, ids)| (*index, nodes(ids)));
    create_as("t", Layout::Assigned(indexed.collect()))
}

fn grow(partitions: i32, assignments: Option<&[&[i32]]>) -> Change {
    Change::GrowTopic {
        name: "t".into(),
        partitions,
        assignments: assignments.map(|all| all.iter().map(|ids| nodes(ids)).collect()),
    }
}

fn configure(edits: &[(&str, Operation)], replace: bool) -> Change {
    let edits = edits.iter().map(|(name, operation)| Edit {
        name: (*name).into(),
        operation: operation.clone(),
    });
    Change::Configure {
        target: Target::Topic("t".into()),
        edits: edits.collect(),
        replace,
    }
}

struct Controller {
    image: Image,
    random: Rng,
}

impl Controller {
    fn with_nodes(count: i32) -> Self {
        let mut controller = Self {
            image: Image::default(),
            random: Rng::with_seed(1),
        };
        for node in 1..=count {
            controller.accept(register(node, None));
            controller.accept(activate(node, 1));
        }
        controller
    }

    /// Applies the records afresh, as a follower would.
    fn ask(&mut self, changes: Vec<Change>, validate_only: bool) -> Vec<Option<Reason>> {
        let request = Request {
            changes,
            validate_only,
        };
        let decision = decide(&self.image, &request, &mut self.random);
        self.image = self.image.advanced(0, decision.records).unwrap();
        assert!(self.image == decision.image);
        let verdicts = decision.verdicts.into_iter();
        verdicts.map(|it| it.err().map(|it| it.reason)).collect()
    }

    #[track_caller]
    fn accept(&mut self, change: Change) {
        assert_eq!(self.ask(vec![change], false), [None]);
    }

    #[track_caller]
    fn refuse(&mut self, change: Change, reason: Reason) {
        let before = self.image.clone();
        assert_eq!(self.ask(vec![change], false), [Some(reason)]);
        assert!(self.image == before);
    }

    fn partitions(&self) -> impl Iterator<Item = &PartitionState> {
        self.image.topics().flat_map(|topic| &topic.partitions)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        Some(self.image.topic("t")?.overrides.get(name)?)
    }
}

/// How many distinct items there are, and how far apart their counts lie.
fn spread<T: Ord>(items: impl Iterator<Item = T>) -> (usize, usize) {
    let mut counts = BTreeMap::<T, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let range = counts.values().max().unwrap() - counts.values().min().unwrap();
    (counts.len(), range)
}

#[test]
fn bad_and_colliding_names_are_refused() {
    let mut controller = Controller::with_nodes(1);
    for name in ["", ".", "..", "a b", "a/b", "é", &"x".repeat(250)] {
        controller.refuse(create(name, 1, 1), Reason::InvalidTopic);
    }
    controller.refuse(create("__consumer_offsets", 1, 1), Reason::InvalidRequest);
    controller.accept(create(&"x".repeat(249), 1, 1));
    let both = vec![create("a.b", 1, 1), create("a_b", 1, 1)];
    assert_eq!(
        controller.ask(both, false),
        [None, Some(Reason::InvalidTopic)]
    );
    controller.refuse(create("a.b", 1, 1), Reason::TopicExists);
    controller.accept(delete("a.b"));
    controller.accept(create("a_b", 1, 1));
}

#[test]
fn counts_out_of_range_are_refused_before_anything_is_built() {
    let mut controller = Controller::with_nodes(2);
    for partitions in [-5, 0, 100_001, i32::MAX] {
        controller.refuse(create("t", partitions, 1), Reason::InvalidPartitions);
    }
    for replicas in [-2, 0, 3, i16::MAX] {
        controller.refuse(create("t", 1, replicas), Reason::InvalidReplicationFactor);
    }
    controller.accept(create("t", 2, 1));
    for total in [i32::MIN, 1, 2, i32::MAX] {
        controller.refuse(grow(total, None), Reason::InvalidPartitions);
    }
}

#[test]
fn a_cluster_takes_partitions_up_to_its_limit_and_again_after_a_deletion() {
    let mut controller = Controller::with_nodes(1);
    controller.accept(create("a", 100_000, 1));
    controller.accept(create("b", 100_000, 1));
    let decision = decide(
        &controller.image,
        &create("c", 1, 1).into(),
        &mut Rng::new(),
    );
    assert_eq!(
        decision.verdicts[0].as_ref().unwrap_err().reason,
        Reason::OverLimit
    );
    controller.accept(delete("a"));
    controller.accept(create("c", 1, 1));
}

#[test]
fn assignments_are_checked_and_followed() {
    let mut controller = Controller::with_nodes(3);
    for wrong in [
        assign(&[]),
        assign(&[(0, &[])]),
        assign(&[(1, &[1])]),
        assign(&[(0, &[1]), (0, &[2])]),
        assign(&[(0, &[4])]),
        assign(&[(0, &[1, 1])]),
        assign(&[(0, &[1]), (1, &[1, 2])]),
    ] {
        controller.refuse(wrong, Reason::InvalidAssignment);
    }
    controller.accept(assign(&[(1, &[2, 1]), (0, &[3, 1])]));
    controller.refuse(grow(4, Some(&[&[1, 2]])), Reason::InvalidAssignment);
    controller.refuse(grow(3, Some(&[&[1]])), Reason::InvalidAssignment);
    controller.accept(grow(3, Some(&[&[1, 2]])));
    let leaders: Vec<_> = controller.partitions().filter_map(|it| it.leader).collect();
    assert_eq!(leaders, nodes(&[3, 2, 1]));
}

#[test]
fn a_topic_named_twice_in_a_request_is_left_alone() {
    let mut controller = Controller::with_nodes(1);
    controller.accept(create("t", 1, 1));
    let id = controller.image.topic("t").unwrap().id;
    let changes = vec![delete("t"), Change::DeleteTopic(TopicSelector::Id(id))];
    assert_eq!(
        controller.ask(changes, false),
        [Some(Reason::InvalidRequest); 2]
    );
    assert_eq!(controller.image.topic_count(), 1);
}

#[test]
fn validating_gives_the_same_verdicts_and_changes_nothing() {
    let mut controller = Controller::with_nodes(1);
    let before = controller.image.clone();
    let verdicts = controller.ask(vec![create("a", 1, 1), create("b", 0, 1)], true);
    assert_eq!(verdicts, [None, Some(Reason::InvalidPartitions)]);
    assert_eq!(controller.image, before);
}

#[test]
fn settings_are_edited_all_together_or_not_at_all() {
    use Operation::{Append, Delete, Set, Subtract};
    let mut controller = Controller::with_nodes(1);
    controller.accept(create("t", 1, 1));
    let policy = |operation| configure(&[("cleanup.policy", operation)], false);
    controller.accept(policy(Append("compact".into())));
    assert_eq!(controller.setting("cleanup.policy"), Some("delete,compact"));
    controller.accept(policy(Subtract("delete".into())));
    controller.refuse(policy(Subtract("compact".into())), Reason::InvalidConfig);

    let flush = ("flush.ms", Set("5".into()));
    for (second, reason) in [
        (("segment.ms", Set("soon".into())), Reason::InvalidConfig),
        (("segment.ms", Append("1".into())), Reason::InvalidConfig),
        (("no.such", Delete), Reason::InvalidConfig),
        (("flush.ms", Delete), Reason::InvalidRequest),
    ] {
        controller.refuse(configure(&[flush.clone(), second], false), reason);
    }
    assert_eq!(controller.setting("cleanup.policy"), Some("compact"));
    controller.accept(configure(&[flush], true));
    assert_eq!(controller.setting("cleanup.policy"), None);
    assert_eq!(controller.setting("flush.ms"), Some("5"));
}

#[test]
fn leaders_and_replicas_spread_over_nodes_and_shards() {
    for (count, replicas) in [(1, 1), (3, 1), (3, 2), (3, 3), (4, 3), (5, 2), (7, 3)] {
        for (topics, partitions) in [(1, 100), (100, 1), (9, 11)] {
            let mut controller = Controller::with_nodes(count);
            for topic in 0..topics {
                controller.accept(create(&format!("t{topic}"), partitions, replicas));
            }
            let case = format!("{count} nodes, {topics} x {partitions} x {replicas}");
            let (nodes, range) = spread(controller.partitions().map(|it| it.leader));
            assert!(nodes == count as usize && range <= 1, "{case}");
            let held = controller.partitions().flat_map(|it| &it.isr);
            assert!(spread(held).1 <= 3, "{case}");
            let led = (controller.partitions()).filter(|it| it.leader == Some(NodeId(1)));
            let (shards, range) = spread(led.map(|it| controller.image.shard_of(NodeId(1), it)));
            assert!(shards == 3 && range <= 1, "{case}");
        }
    }
}

#[test]
fn a_failed_node_has_more_than_one_successor() {
    let mut controller = Controller::with_nodes(3);
    controller.accept(create("t", 60, 3));
    let pairs = controller.partitions().map(|it| (it.isr[0], it.isr[1]));
    assert_eq!(spread(pairs), (6, 0));
}

#[test]
fn the_replicas_of_a_partition_are_in_different_racks() {
    let mut controller = Controller::with_nodes(0);
    for (node, rack) in (1..).zip(["a", "a", "b", "b", "c", "c"]) {
        controller.accept(register(node, Some(rack)));
        controller.accept(activate(node, 1));
    }
    controller.accept(create("t", 24, 3));
    for partition in controller.partitions() {
        let rack = |node: &NodeId| &controller.image.node(*node).unwrap().rack;
        assert_eq!(spread(partition.isr.iter().map(rack)), (3, 0));
    }
    assert!(spread(controller.partitions().flat_map(|it| &it.isr)).1 <= 2);
}

#[test]
fn after_any_history_snapshots_and_deltas_agree_with_the_image() {
    let mut random = Rng::with_seed(2);
    let mut controller = Controller::with_nodes(3);
    for _ in 0..40 {
        let old = controller.image.clone();
        let changes = (0..random.usize(1..30)).map(|_| {
            let name = format!("t{}", random.u32(..300));
            match random.u32(..40) {
                0 => Change::FenceNode {
                    node: NodeId(random.i32(2..=3)),
                    incarnation: 1,
                },
                1 => Change::AllocateProducerIds,
                2..12 => delete(&name),
                12..20 => Change::SetReplicationFactor {
                    topic: name,
                    replicas: random.i16(1..=3),
                },
                _ => create(&name, random.i32(1..4), random.i16(1..=3)),
            }
        });
        controller.ask(changes.collect(), false);
        let new = &controller.image;
        let rebuilt = Image::default().advanced(0, new.snapshot()).unwrap();
        assert!(rebuilt == *new);

        let changed = new.topics().filter(|it| old.topic_by_id(it.id) != Some(it));
        let changed: BTreeSet<_> = changed.map(|topic| topic.id).collect();
        let removed = old.topics().filter(|it| new.topic_by_id(it.id).is_none());
        let removed: BTreeSet<_> = removed.map(|topic| topic.id).collect();
        let numbered = || new.topics().flat_map(|topic| topic.numbered());
        let differing = numbered().filter(|(id, state)| old.partition(*id) != Some(state));
        let differing: BTreeSet<_> = differing.map(|it| it.0).collect();
        let moving: BTreeMap<_, _> = numbered().filter(|it| it.1.moving.is_some()).collect();
        assert!(new.moves().eq(moving));
        for new in [new, &rebuilt] {
            let delta = Delta::between(&old, new);
            assert!(delta.changed_topics.iter().eq(&changed));
            assert!(delta.changed_partitions.iter().eq(&differing));
            assert!(delta.removed_topics.iter().map(|it| &it.id).eq(&removed));
        }
    }
}
