//! What holds of the plans for seeded random clusters. `World::balance` checks the fixed point.

use super::*;

#[test]
fn replicas_and_leaders_end_within_one_from_any_start() {
    for_seeds(150, |random| {
        let nodes = random.usize(1..10);
        let mut world = World::with_nodes(nodes);
        for _ in 0..random.usize(1..6) {
            world.scatter(random.usize(1..30), random.usize(1..=nodes.min(4)), random);
        }
        assert_eq!(world.plan(), world.plan());
        world.balance();
        world.assert_even();
    });
}

#[test]
fn with_one_replication_factor_no_plan_could_copy_less() {
    for_seeds(100, |random| {
        let nodes = random.usize(2..10);
        let (mut world, replicas) = (World::with_nodes(nodes), random.usize(1..=nodes.min(3)));
        for _ in 0..random.usize(1..5) {
            world.scatter(random.usize(1..40), replicas, random);
        }
        let fewest = fewest_copies(&world.replicas());
        assert_eq!(copies(&world.balance()), fewest);
    });
}

#[test]
fn a_join_copies_only_the_newcomers_share_and_takes_it_from_every_topic() {
    for_seeds(40, |random| {
        let mut world = World::with_nodes(random.usize(3..8));
        for topic in 0..random.usize(1..6) {
            world.create(&format!("t{topic}"), random.usize(1..60), 3);
        }
        world.balance();
        let newcomer = world.join(None);
        let plan = world.balance();
        world.assert_even();
        let share = plan.nodes.last().unwrap().after.replicas;
        assert_eq!(copies(&plan), share);
        assert!(plan.steps.len() as u32 <= share + share / 4 + 2);
        for topic in world.image.topics() {
            let fair = (topic.partitions.len() * 3) as f64 / plan.nodes.len() as f64;
            let held = topic
                .partitions
                .iter()
                .filter_map(|it| it.replica_on(newcomer));
            let held = held.count() as f64;
            assert!(
                (held - fair).abs() <= 2.0,
                "{held} of {}, not {fair}",
                topic.name
            );
        }
    });
}

#[test]
fn a_node_that_leaves_live_or_dead_costs_hardly_more_than_its_own_replicas() {
    for_seeds(60, |random| {
        let mut world = World::with_nodes(random.usize(4..9));
        for topic in 0..random.usize(1..5) {
            world.create(&format!("t{topic}"), random.usize(10..50), 3);
        }
        world.balance();
        if random.bool() {
            world.join(None);
        }
        if random.bool() {
            world.set_status(1, NodeStatus::Fenced);
        }
        world.set_duty(1, Duty::Leaving);
        let held = world.replicas()[0];
        let copied = copies(&world.balance());
        assert!((held..=held + 2).contains(&copied), "{copied} for {held}");
        assert_eq!(world.replicas()[0], 0);
        assert!(range(&world.replicas()[1..]) <= 1 && range(&world.leaders()[1..]) <= 1);
    });
}

#[test]
fn partitions_spread_over_racks_first_and_counts_are_as_even_as_that_allows() {
    for_seeds(120, |random| {
        let (mut world, are_alike) = (World::default(), random.bool());
        let mut sizes = vec![random.usize(1..4); random.usize(2..5)];
        let mut rack_of = Vec::new();
        for (rack, size) in sizes.iter_mut().enumerate() {
            *size = if are_alike { *size } else { random.usize(1..5) };
            for _ in 0..*size {
                world.join(Some(format!("r{rack}")));
                rack_of.push(rack);
            }
        }
        let replicas = random.usize(1..=rack_of.len().min(4));
        world.scatter(random.usize(1..80), replicas, random);
        world.balance();

        for state in world.image.partitions() {
            let mut held = vec![0; sizes.len()];
            (state.nodes()).for_each(|node| held[rack_of[node.0 as usize - 1]] += 1);
            let most = *held.iter().max().unwrap();
            let could_take = |rack: usize| held[rack] + 2 <= most && held[rack] < sizes[rack];
            assert!(!(0..sizes.len()).any(could_take), "{held:?} in {sizes:?}");
        }
        let counts = world.replicas();
        let mut rest = &counts[..];
        for &size in &sizes {
            assert!(range(rest.split_off(..size).unwrap()) <= 1, "{counts:?}");
        }
        if are_alike {
            world.assert_even();
        }
    });
}

/// Racks, pins, sizes, drives of several sizes, and mixed replication factors.
pub(super) fn motley(random: &mut Rng) -> World {
    let mut world = World::default();
    let (nodes, racks) = (random.usize(3..9), random.usize(0..4));
    for _ in 0..nodes {
        let node = world.join((racks > 0).then(|| format!("r{}", random.usize(..racks))));
        let capacity = random.u64(600..3000) * GIB;
        world.usage.capacity_bytes.insert(node, capacity);
    }
    for _ in 0..random.usize(1..6) {
        world.scatter(random.usize(1..25), random.usize(1..=3), random);
    }
    for id in world.partition_ids() {
        let bytes = random.u64(0..GIB) << random.u32(..7);
        world.usage.partition_bytes.insert(id, bytes);
        world.edit(id, |state| state.is_pinned = random.u32(..8) == 0);
    }
    world
}

#[test]
fn any_plan_is_a_fixed_point_that_respects_pins_duties_and_room() {
    for_seeds(200, |random| {
        let mut world = motley(random);
        for node in 1..=3 {
            match random.u32(..8) {
                0 => world.set_duty(node, Duty::Leaving),
                1 => world.set_duty(node, Duty::Maintenance),
                2 => world.set_status(node, NodeStatus::Fenced),
                _ => {}
            }
        }
        let plan = world.balance();
        let image = &world.image;
        for step in &plan.steps {
            assert_eq!(step.from.len(), step.to.len());
            let is_pinned = image.partition(step.id).unwrap().is_pinned;
            for &node in step.from.iter().filter(|it| !step.to.contains(it)) {
                let is_free = !is_pinned && image.is_active(node);
                let duty = image.duty(node);
                assert!(duty == Duty::Leaving || (duty == Duty::Regular && is_free));
            }
            assert!(!is_pinned || step.why == Why::Leaving);
        }
        for outlook in plan
            .nodes
            .iter()
            .filter(|it| it.after.bytes > it.before.bytes)
        {
            assert!(outlook.after.bytes < world.usage.capacity_bytes[&outlook.node] / 10 * 9);
        }
    });
}

#[test]
fn a_balanced_cluster_stays_still_while_any_node_is_away() {
    for_seeds(60, |random| {
        let mut world = motley(random);
        world.balance();
        for node in 1..=world.image.nodes().len() as i32 {
            let mut away = world.clone();
            match random.u32(..3) {
                0 => away.set_status(node, NodeStatus::Fenced),
                1 => away.set_status(node, NodeStatus::Stopping),
                _ => away.set_duty(node, Duty::Maintenance),
            }
            away.usage.capacity_bytes.remove(&NodeId(node));
            assert_eq!(away.plan().steps, []);
        }
    });
}

/// Even in its counts, with the large partitions on the first node.
fn lopsided(random: &mut Rng) -> World {
    let mut world = World::with_nodes(random.usize(4..8));
    world.create("t", random.usize(120..200), random.usize(1..=3));
    world.give_capacity(10_000 * GIB);
    world.balance();
    for id in world.partition_ids() {
        let state = world.image.partition(id).unwrap();
        let scale = if state.replica_on(NodeId(1)).is_some() {
            20
        } else {
            2
        };
        (world.usage.partition_bytes).insert(id, random.u64(GIB / 2..scale * GIB));
    }
    world
}

#[test]
fn disk_use_ends_within_the_threshold_and_no_count_changes() {
    for_seeds(20, |random| {
        let mut world = lopsided(random);
        let plan = world.balance();
        assert!(plan.steps.iter().all(|step| step.why == Why::Disk));
        assert!((1..=world.image.partition_count() / 2).contains(&plan.steps.len()));
        let counts = |it: Holding| (it.replicas, it.leaders);
        assert!(
            plan.nodes
                .iter()
                .all(|it| counts(it.before) == counts(it.after))
        );
        let bytes = || plan.nodes.iter().map(|it| it.after.bytes);
        let (least, most) = (bytes().min().unwrap(), bytes().max().unwrap());
        assert!(least >= most / 100 * 85, "{least} and {most}");
    });
}

#[test]
fn sizes_that_drift_back_and_forth_move_nothing_for_long() {
    for_seeds(12, |random| {
        let mut world = if random.bool() {
            lopsided(random)
        } else {
            motley(random)
        };
        world.balance();
        let (ids, usual) = (world.partition_ids(), world.usage.partition_bytes.clone());
        let mut visited = vec![world.image.partitions().map(nodes_of).collect::<Vec<_>>()];
        let mut steps = 0;
        for _ in 0..40 {
            for id in &ids {
                let drifted = usual[id] / 100 * random.u64(97..=103);
                world.usage.partition_bytes.insert(*id, drifted);
            }
            if !world.plan().steps.is_empty() {
                steps += world.balance().steps.len();
                let placement: Vec<_> = world.image.partitions().map(nodes_of).collect();
                assert!(!visited.contains(&placement), "it went round in a circle");
                visited.push(placement);
            }
        }
        // A gap that was just short of the threshold may cross it, once.
        assert!(steps <= 2 * world.image.nodes().len(), "{steps} steps");
    });
}

fn nodes_of(state: &PartitionState) -> Vec<NodeId> {
    state.nodes().collect()
}
