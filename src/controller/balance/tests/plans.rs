//! The plans for particular clusters.

use super::*;
use crate::metadata::{Ailment, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

#[test]
fn an_empty_or_lone_cluster_has_no_plan() {
    assert_eq!(World::default().plan(), Plan::default());
    let mut world = World::with_nodes(1);
    world.create(OFFSETS_TOPIC, 50, 1);
    assert_eq!(world.plan().steps, []);
}

#[test]
fn leaders_are_evened_out_by_reordering_where_that_is_enough() {
    let mut world = World::with_nodes(3);
    world.add_topic("t", &vec![ids(&[1, 2, 3]); 9]);
    let plan = world.balance();
    assert_eq!((plan.steps.len(), copies(&plan)), (6, 0));
    assert!(plan.steps.iter().all(|step| step.why == Why::Leaders));
    assert_eq!(world.leaders(), [3, 3, 3]);
}

#[test]
fn a_lead_goes_along_a_chain_rather_than_by_a_copy() {
    let mut world = World::with_nodes(4);
    let ring = [[1, 2], [1, 2], [2, 3], [3, 4], [4, 3]];
    world.add_topic("t", &ring.map(|nodes| ids(&nodes)));
    world.add_topic("u", &[ids(&[1, 4]), ids(&[1, 2]), ids(&[2, 3])]);
    world.add_topic("v", &[ids(&[4, 3]), ids(&[1, 4])]);
    assert_eq!(copies(&world.balance()), 0);
    world.assert_even();
}

#[test]
fn single_replicas_are_swapped_for_followers_to_even_out_the_leaders() {
    let mut world = World::with_nodes(4);
    world.add_topic("single", &vec![ids(&[1]); 6]);
    let rotations = [[2, 3, 4], [3, 4, 2], [4, 2, 3]].map(|nodes| ids(&nodes));
    world.add_topic("triple", &[rotations.clone(), rotations].concat());
    assert_eq!(copies(&world.balance()), 6);
    assert_eq!(
        (world.replicas(), world.leaders()),
        (vec![6; 4], vec![3; 4])
    );
}

#[test]
fn the_internal_topics_grow_with_the_cluster_up_to_their_settings() {
    let mut world = World::with_nodes(1);
    for name in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "plain"] {
        world.create(name, 10, 1);
    }
    world.settings.transactions_topic.replication_factor = Some(4);
    for expected in [[2, 2, 1], [3, 3, 1], [3, 4, 1], [3, 4, 1]] {
        world.join(None);
        world.balance();
        world.assert_even();
        for (topic, replicas) in world.image.topics().zip(expected) {
            assert!(
                topic
                    .partitions
                    .iter()
                    .all(|it| it.replicas.len() == replicas)
            );
        }
    }
}

#[test]
fn an_internal_topic_shrinks_to_the_nodes_that_stay() {
    let mut world = World::with_nodes(3);
    world.create(OFFSETS_TOPIC, 6, 3);
    world.set_duty(3, Duty::Leaving);
    assert_eq!(copies(&world.balance()), 0);
    assert_eq!(world.replicas(), [6, 6, 0]);
}

#[test]
fn a_replica_that_cannot_leave_is_named_with_the_cause() {
    let mut world = World::with_nodes(3);
    world.add_topic("t", &[ids(&[1, 2]), ids(&[1])]);
    let [blocked, leaderless] = world.partition_ids().try_into().unwrap();
    world.edit(leaderless, |state| {
        (state.leader, state.isr) = (None, Vec::new())
    });
    world.set_duty(1, Duty::Leaving);
    world.set_duty(3, Duty::Maintenance);
    let plan = world.plan();
    assert_eq!(plan.steps, []);
    let causes: Vec<_> = plan
        .stranded
        .iter()
        .map(|it| (it.id, it.obstacle))
        .collect();
    let expected = [
        (blocked, Obstacle::NoDestination),
        (leaderless, Obstacle::NoLeader),
    ];
    assert_eq!(causes, expected);
}

#[test]
fn a_node_gets_nothing_while_it_is_full_and_no_more_than_fits() {
    let mut world = World::with_nodes(2);
    world.add_topic("t", &[vec![ids(&[1]); 11], vec![ids(&[2])]].concat());
    let partitions = world.partition_ids();
    world.usage.partition_bytes = partitions.iter().map(|&id| (id, GIB)).collect();

    let mut full = world.clone();
    full.edit(partitions[11], |it| {
        it.ailing = vec![(NodeId(2), Ailment::Full)]
    });
    assert_eq!(full.plan().steps, []);

    world.usage.capacity_bytes.insert(NodeId(2), 4 * GIB);
    let plan = world.balance();
    assert_eq!(world.replicas(), [9, 3]);
    assert!(plan.steps.iter().all(|step| step.bytes == GIB));
}

#[test]
fn a_damaged_partition_is_left_to_heal_where_it_is() {
    let mut world = World::with_nodes(2);
    world.add_topic("t", &vec![ids(&[1]); 4]);
    let partitions = world.partition_ids();
    for &id in &partitions[1..] {
        world.edit(id, |it| it.ailing = vec![(NodeId(1), Ailment::Damaged)]);
    }
    assert!(
        world
            .balance()
            .steps
            .iter()
            .map(|it| it.id)
            .eq([partitions[0]])
    );
}

#[test]
fn disk_use_is_left_alone_below_either_threshold_and_goes_by_capacity() {
    let mut world = World::with_nodes(2);
    world.add_topic("t", &[vec![ids(&[1]); 4], vec![ids(&[2]); 4]].concat());
    world.give_capacity(1000 * GIB);
    let mut steps_for = |sizes: [u64; 8], unit: u64, second_capacity: u64| {
        let sized = world.partition_ids().into_iter().zip(sizes);
        world.usage.partition_bytes = sized.map(|(id, size)| (id, size * unit)).collect();
        (world.usage.capacity_bytes).insert(NodeId(2), second_capacity * GIB);
        world.plan().steps.len()
    };
    let skewed = [30, 30, 10, 10, 10, 10, 10, 10];
    assert_eq!(steps_for(skewed, GIB, 1000), 2);
    assert_eq!(steps_for(skewed, 1 << 20, 1000), 0);
    assert_eq!(steps_for(skewed, GIB, 500), 0);
    assert_eq!(steps_for([15, 10, 10, 10, 10, 10, 10, 10], GIB, 1000), 0);
    // Wherever it went, that node would be the fullest.
    assert_eq!(steps_for([500, 10, 10, 10, 10, 10, 10, 10], GIB, 1000), 0);
}
