//! The waves, as the real controller rules take them.

use super::properties::motley;
use super::*;
use crate::controller::{Change, Request, decide};
use crate::metadata::{Ailment, Mover, OFFSETS_TOPIC};
use crate::partition::Proposal;

impl World {
    #[track_caller]
    fn accept(&mut self, changes: Vec<Change>) {
        let request = Request {
            changes,
            validate_only: false,
        };
        let decision = decide(&self.image, &request, &mut Rng::with_seed(0));
        for (verdict, change) in decision.verdicts.iter().zip(&request.changes) {
            assert!(verdict.is_ok(), "{change:?}: {verdict:?}");
        }
        self.image = decision.image;
    }

    fn next_changes(&self) -> Vec<Change> {
        next_changes(&self.image, &self.usage, &self.settings)
    }

    #[track_caller]
    fn start_wave(&mut self) -> Vec<Change> {
        let changes = self.next_changes();
        self.accept(changes.clone());
        changes
    }

    fn decommission(&mut self, node: i32) {
        self.accept(vec![Change::SetDuty {
            node: NodeId(node),
            duty: Duty::Leaving,
            force: false,
        }]);
    }

    fn fence(&mut self, node: i32) {
        let (node, incarnation) = (NodeId(node), 1);
        self.accept(vec![Change::FenceNode { node, incarnation }]);
    }

    /// Plays the leader: it hands over if it is to, or else sees every live replica catch up.
    fn advance(&mut self, id: PartitionId) {
        let image = self.image.clone();
        let state = image.partition(id).unwrap();
        let live = state.nodes().filter(|&node| image.is_active(node));
        let proposal = match state.successor {
            Some(_) => Proposal::HandOver { is_caught_up: true },
            None => Proposal::Isr(live.map(|node| (node, 1)).collect()),
        };
        self.accept(vec![Change::AlterPartition {
            id,
            leader: state.leader.unwrap(),
            leader_epoch: state.leader_epoch,
            revision: state.revision,
            proposal,
        }]);
    }

    /// Runs waves to the end while moves finish in any order, and returns how much was copied.
    fn run(&mut self, random: &mut Rng) -> u32 {
        let mut copied = 0;
        for _ in 0..2000 {
            let before = self.image.clone();
            let changes = self.start_wave();
            for change in &changes {
                if let Change::Reassign { id, target, .. } = change {
                    let state = before.partition(*id).unwrap();
                    let new = target
                        .iter()
                        .flatten()
                        .filter(|&&it| state.replica_on(it).is_none());
                    copied += new.count() as u32;
                }
            }
            let moving: Vec<_> = self.image.moves().map(|(id, _)| id).collect();
            if changes.is_empty() && moving.is_empty() {
                return copied;
            }
            for id in moving {
                if random.bool() {
                    self.advance(id);
                }
            }
        }
        panic!("the waves did not end");
    }

    fn incoming(&self, node: i32) -> usize {
        let moves = self.image.moves().flat_map(|it| &it.1.moving);
        (moves.filter(|it| it.adding().any(|it| it == NodeId(node)))).count()
    }
}

fn three_and_a_newcomer() -> World {
    let mut world = World::with_nodes(3);
    world.create("t", 12, 3);
    world.join(None);
    world
}

#[test]
fn waves_reach_balance_with_no_more_copies_than_the_whole_plan() {
    for_seeds(25, |random| {
        let mut world = World::with_nodes(random.usize(3..6));
        world.settings.balancer.max_moves = random.u32(1..6);
        for _ in 0..random.usize(1..4) {
            world.scatter(random.usize(1..20), 3, random);
        }
        for _ in 0..random.usize(1..3) {
            world.join(None);
        }
        let planned = copies(&world.plan());
        assert_eq!(world.run(random), planned);
        world.assert_even();
    });
}

#[test]
fn waves_end_in_any_cluster_where_the_plan_is_empty() {
    for_seeds(40, |random| {
        let mut world = motley(random);
        world.settings.balancer.max_moves = random.u32(1..10);
        let planned = copies(&world.plan());
        let copied = world.run(random);
        assert!(copied <= 2 * planned + 4, "{copied} for {planned}");
        assert_eq!(world.plan().steps, []);
    });
}

#[test]
fn a_wave_stops_at_each_nodes_limit_and_the_next_fills_the_room_that_is_made() {
    let mut world = three_and_a_newcomer();
    world.settings.balancer.max_moves = 4;
    assert_eq!((world.start_wave().len(), world.incoming(4)), (4, 4));
    assert_eq!(world.next_changes(), []);
    let (first, _) = world.image.moves().next().unwrap();
    world.advance(first);
    assert_eq!(world.start_wave().len(), 1);
}

#[test]
fn both_halves_of_a_swap_start_together_even_at_a_limit_of_one() {
    let mut world = World::with_nodes(2);
    world.add_topic("t", &[vec![ids(&[1]); 4], vec![ids(&[2]); 4]].concat());
    world.give_capacity(1000 * GIB);
    let sized = world
        .partition_ids()
        .into_iter()
        .zip([9, 9, 9, 9, 1, 1, 1, 1]);
    world.usage.partition_bytes = sized.map(|(id, size)| (id, size * GIB)).collect();
    world.settings.balancer.max_moves = 1;
    assert_eq!(world.start_wave().len(), 2);
    assert_eq!((world.incoming(1), world.incoming(2)), (1, 1));
    assert_eq!(world.run(&mut Rng::with_seed(0)), 2);
    assert!(world.holdings().iter().all(|it| it.bytes == 20 * GIB));
}

#[test]
fn switched_off_it_still_raises_internal_topics_and_empties_and_removes_a_dead_node() {
    let random = &mut Rng::with_seed(0);
    let mut world = World::with_nodes(2);
    world.settings.balancer.is_enabled = false;
    world.create(OFFSETS_TOPIC, 6, 2);
    world.create("t", 12, 2);
    world.join(None);
    assert_eq!(world.run(random), 6);
    assert_eq!(world.replicas(), [18, 18, 6]);
    assert!(!world.plan().steps.is_empty());

    world.join(None);
    world.fence(1);
    world.decommission(1);
    assert_eq!(world.run(random), 18);
    assert!(world.image.nodes().map(|it| it.id).eq(ids(&[2, 3, 4])));
}

#[test]
fn moves_to_a_node_that_is_down_wait_a_while_and_are_then_called_off() {
    let mut world = three_and_a_newcomer();
    world.start_wave();
    assert_eq!(world.incoming(4), 9);
    world.fence(4);
    world.usage.expected_back.insert(NodeId(4));
    assert_eq!(world.next_changes(), []);
    world.usage.expected_back.clear();
    assert_eq!(world.run(&mut Rng::with_seed(0)), 0);
    assert_eq!(world.replicas(), [12, 12, 12, 0]);
}

#[test]
fn a_move_to_a_drive_that_fills_up_is_called_off() {
    let mut world = three_and_a_newcomer();
    world.start_wave();
    let (id, _) = world.image.moves().next().unwrap();
    world.accept(vec![Change::ReportAilments {
        node: NodeId(4),
        incarnation: 1,
        replicas: vec![(id, Some(Ailment::Full))],
    }]);
    world.start_wave();
    assert_eq!(world.image.partition(id).unwrap().moving, None);
}

#[test]
fn an_operators_move_is_left_alone_until_its_target_is_leaving() {
    let mut world = World::with_nodes(4);
    world.add_topic("t", &[ids(&[1, 2])]);
    let id = world.partition_ids()[0];
    let (target, mover) = (Some(ids(&[1, 3])), Mover::Operator);
    world.accept(vec![Change::Reassign {
        id,
        target,
        mover,
        may_resize: false,
    }]);
    world.fence(3);
    assert_eq!(world.next_changes(), []);
    world.decommission(3);
    assert_eq!(world.run(&mut Rng::with_seed(0)), 0);
    assert!(world.image.partition(id).unwrap().nodes().eq(ids(&[1, 2])));
    assert_eq!(world.image.node(NodeId(3)), None);
}

#[test]
fn a_decommission_finds_another_target_for_one_that_has_caught_up_and_is_then_full() {
    let mut world = World::with_nodes(3);
    world.add_topic("t", &[ids(&[1])]);
    let id = world.partition_ids()[0];
    world.decommission(1);
    world.start_wave();
    world.advance(id);
    world.accept(vec![Change::ReportAilments {
        node: NodeId(2),
        incarnation: 1,
        replicas: vec![(id, Some(Ailment::Full))],
    }]);
    world.usage.capacity_bytes.insert(NodeId(2), 0);
    world.run(&mut Rng::with_seed(0));
    assert!(world.image.partition(id).unwrap().nodes().eq(ids(&[3])));
    assert_eq!(world.image.node(NodeId(1)), None);
}
