use super::steps::{Start, duty, factor, set};
use super::*;
use crate::protocol::LeaderEpoch;

#[test]
fn a_move_ends_once_the_new_replica_is_in_sync_and_those_that_stay_keep_their_slots() {
    let mut controller = Controller::with_partition(4, &[1, 2, 3]);
    let before = controller.state().clone();
    controller.reassign(&[1, 4, 2]);
    assert_eq!(controller.replicas(), [1, 4, 2, 3]);
    let moving = controller.state().moving.clone().unwrap();
    assert!(moving.adding().eq([NodeId(4)]) && moving.removing().eq([NodeId(3)]));
    assert_eq!(controller.image.topic("t").unwrap().replication_factor(), 3);

    controller.set_isr(&[1, 2, 3, 4]);
    assert_eq!(controller.replicas(), [1, 4, 2]);
    let state = controller.state();
    assert_eq!(state.isr, nodes(&[1, 4, 2]));
    assert_eq!(state.replica_on(NodeId(2)), before.replica_on(NodeId(2)));
    assert_eq!(state.leader_epoch, before.leader_epoch);
    assert!(state.is_pinned && controller.image.moves().len() == 0);
}

#[test]
fn a_leader_that_is_moved_away_stays_until_its_successor_has_caught_up() {
    let mut controller = Controller::with_partition(2, &[1]);
    controller.reassign(&[2]);
    assert_eq!(controller.successor(), None);
    controller.set_isr(&[1, 2]);
    assert_eq!(controller.successor(), Some(2));

    controller.hand_over(false);
    assert_eq!(
        (controller.leader(), controller.successor()),
        (Some(1), None)
    );
    assert!(owes_hand_overs(&controller.image));
    controller.accept(Change::ResumeHandOvers);
    assert!(!owes_hand_overs(&controller.image));
    controller.hand_over(true);
    assert_eq!(
        (controller.leader(), controller.replicas()),
        (Some(2), vec![2])
    );
}

#[test]
fn the_minimum_follows_the_number_of_replicas_only_when_a_move_ends() {
    for (configured, when_grown) in [(None, 2), (Some("3"), 3)] {
        let mut controller = Controller::with_partition(3, &[1]);
        if let Some(value) = configured {
            controller.accept(set("min.insync.replicas", value));
        }
        controller.accept(factor(3));
        controller.set_isr(&[1, 2]);
        assert_eq!(controller.minimum(), 1);
        controller.set_isr(&[1, 2, 3]);
        assert_eq!(controller.minimum(), when_grown);

        controller.fence(&[3, 2]);
        assert!(controller.state().eligible.contains(&NodeId(2)));
        controller.accept(factor(1));
        assert_eq!((controller.replicas(), controller.minimum()), (vec![1], 1));
        assert!(controller.state().eligible.is_empty() && !controller.state().is_pinned);
    }
}

#[test]
fn a_move_waits_rather_than_stop_writes_or_trade_a_good_copy_for_a_dead_one() {
    let mut growing = Controller::with_partition(3, &[1, 2]);
    growing.accept(set("min.insync.replicas", "3"));
    growing.accept(factor(3));
    growing.fence(&[2]);
    growing.set_isr(&[1, 3]);
    assert_eq!(growing.minimum(), 2);

    let mut shrinking = Controller::trio();
    shrinking.fence(&[2]);
    shrinking.reassign(&[1, 2]);
    assert_eq!(shrinking.replicas(), [1, 2, 3]);
    shrinking.activate(2);
    shrinking.catch_up();
    assert_eq!(shrinking.replicas(), [1, 2]);
}

#[test]
fn a_move_does_not_drop_the_eligible_replica_that_backs_up_a_lone_leader() {
    let mut controller = Controller::trio();
    controller.fence(&[2, 3]);
    controller.reassign(&[1, 2]);
    assert_eq!(controller.state().eligible, nodes(&[3]));
    controller.activate(2);
    controller.catch_up();
    assert_eq!(controller.replicas(), [1, 2]);
}

#[test]
fn a_partition_below_its_minimum_replaces_dead_replicas_one_at_a_time() {
    let mut controller = Controller::with_partition(5, &[1, 2, 3]);
    controller.accept(set("min.insync.replicas", "3"));
    controller.fence(&[2, 3]);
    for target in [[1, 4, 3], [1, 4, 5]] {
        controller.reassign(&target);
        controller.catch_up();
        assert_eq!(controller.replicas(), target);
    }
}

#[test]
fn a_move_survives_the_death_of_any_node_in_it() {
    for victim in 1..=4 {
        let mut controller = Controller::with_partition(4, &[1, 2, 3]);
        controller.reassign(&[4, 2, 3]);
        controller.fence(&[victim]);
        controller.catch_up();
        assert!(controller.state().isr.len() >= 2);
        assert_eq!(controller.state().moving.is_some(), victim == 4);
        controller.restart(Start::with_new_disk(victim));
        controller.catch_up();
        assert_eq!(controller.replicas(), [4, 2, 3]);
    }
}

#[test]
fn a_cancellation_restores_the_origin_and_the_pin_whatever_targets_came_between() {
    let mut controller = Controller::with_partition(5, &[1, 2, 3]);
    let cancellation = controller.reassignment(Mover::Operator, None);
    controller.refuse(cancellation.clone(), Reason::NotMoving);
    controller.reassign(&[4, 2, 3]);
    controller.reassign(&[5, 3]);
    assert_eq!(controller.replicas(), [5, 3, 2, 1]);
    controller.accept(cancellation);
    assert_eq!(controller.replicas(), [1, 2, 3]);
    assert!(controller.state().moving.is_none() && !controller.state().is_pinned);
}

#[test]
fn neither_a_cancellation_nor_a_new_target_drops_the_only_good_copy() {
    let mut controller = Controller::with_partition(4, &[1]);
    controller.reassign(&[2, 3]);
    controller.set_isr(&[1, 2]);
    controller.fence(&[1]);
    let cancellation = controller.reassignment(Mover::Operator, None);
    controller.refuse(cancellation.clone(), Reason::InvalidAssignment);
    controller.reassign(&[4, 3]);
    assert_eq!(controller.replicas(), [4, 3, 2, 1]);

    controller.activate(1);
    controller.set_isr(&[1, 2]);
    controller.accept(cancellation);
    assert_eq!(
        (controller.leader(), controller.successor()),
        (Some(2), Some(1))
    );
    controller.hand_over(true);
    assert_eq!(controller.replicas(), [1]);
}

#[test]
fn an_unclean_election_prefers_a_stale_replica_to_one_that_is_being_added() {
    let mut controller = Controller::with_partition(3, &[1, 2]);
    controller.set_isr(&[1]);
    controller.reassign(&[3, 2]);
    controller.fence(&[1]);
    controller.accept(controller.election(true));
    assert_eq!(controller.leader(), Some(2));
}

#[test]
fn a_replica_that_comes_straight_back_does_so_in_a_new_epoch() {
    let mut controller = Controller::trio();
    let changes =
        [&[1, 2][..], &[1, 2, 3]].map(|it| controller.reassignment(Mover::Operator, Some(it)));
    assert_eq!(controller.ask(changes.into(), false), [None, None]);
    let state = controller.state();
    assert_eq!(
        (state.leader, state.leader_epoch),
        (Some(NodeId(1)), LeaderEpoch(1))
    );
    assert_eq!(state.isr, nodes(&[1, 2]));
}

#[test]
fn a_new_order_takes_effect_at_once_even_with_no_leader() {
    let mut controller = Controller::trio();
    controller.fence(&[1, 2, 3]);
    controller.reassign(&[3, 1, 2]);
    assert_eq!(controller.replicas(), [3, 1, 2]);
    assert_eq!(controller.image.moves().len(), 0);
    assert_eq!(controller.image.load(NodeId(3)).leaders, 1);
}

#[test]
fn bad_targets_and_factors_are_refused() {
    let mut controller = Controller::with_partition(3, &[1, 2]);
    controller.accept(duty(3, Duty::Leaving));
    for target in [&[][..], &[1, 1], &[1, 4], &[-1], &[1, 3]] {
        let change = controller.reassignment(Mover::Operator, Some(target));
        controller.refuse(change, Reason::InvalidAssignment);
    }
    for index in [-1, 1] {
        let id = PartitionId {
            index,
            ..controller.id()
        };
        let (target, mover) = (Some(nodes(&[1])), Mover::Operator);
        controller.refuse(
            Change::Reassign {
                id,
                target,
                mover,
                may_resize: true,
            },
            Reason::UnknownTopic,
        );
    }
    for replicas in [-1, 0, 3] {
        controller.refuse(factor(replicas), Reason::InvalidReplicationFactor);
    }
    controller.accept(delete("t"));
    controller.refuse(factor(1), Reason::UnknownTopic);
    controller.refuse(Change::Unpin { topic: "t".into() }, Reason::UnknownTopic);
}

#[test]
fn the_balancer_overrules_an_operator_only_to_empty_a_leaving_node() {
    let mut controller = Controller::with_nodes(4);
    controller.accept(assign(&[(0, &[1, 2])]));
    let [to_3, cancellation, shrink] = [Some(&[1, 3][..]), None, Some(&[1])]
        .map(|it| controller.reassignment(Mover::Balancer, it));
    controller.refuse(to_3.clone(), Reason::OperatorsChoice);
    controller.reassign(&[1, 4]);
    controller.accept(Change::Unpin { topic: "t".into() });
    controller.refuse(to_3.clone(), Reason::OperatorsChoice);
    controller.refuse(cancellation.clone(), Reason::OperatorsChoice);

    controller.accept(duty(4, Duty::Leaving));
    controller.refuse(shrink, Reason::OperatorsChoice);
    controller.accept(to_3);
    controller.accept(cancellation);
    assert_eq!(controller.replicas(), [1, 2]);
    assert!(!controller.state().is_pinned);
}

#[test]
fn only_partitions_that_were_assigned_by_name_are_pinned() {
    let mut controller = Controller::with_nodes(2);
    controller.accept(create("t", 1, 1));
    controller.accept(grow(2, Some(&[&[1]])));
    controller.accept(grow(3, None));
    assert!(
        controller
            .partitions()
            .map(|it| it.is_pinned)
            .eq([false, true, false])
    );
}

#[test]
fn a_new_replication_factor_spreads_over_racks_nodes_and_shards_and_keeps_the_leaders() {
    let mut controller = Controller::with_nodes(0);
    for (node, rack) in (1..).zip(["a", "a", "b", "b", "c", "c"]) {
        controller.accept(register(node, Some(rack)));
        controller.accept(activate(node, 1));
    }
    controller.accept(create("t", 36, 1));
    let leaders: Vec<_> = controller.partitions().map(|it| it.leader).collect();
    for replicas in [3, 4, 3, 2] {
        controller.accept(factor(replicas));
        controller.catch_up();
        let (image, replicas) = (&controller.image, replicas as usize);
        for state in controller.partitions() {
            let racks = state.nodes().map(|node| &image.node(node).unwrap().rack);
            assert_eq!(
                (state.isr.len(), spread(racks).0),
                (replicas, replicas.min(3))
            );
        }
        assert!(spread(controller.partitions().flat_map(|it| it.nodes())).1 <= 2);
        let shards = controller
            .partitions()
            .filter_map(|it| image.shard_of(NodeId(1), it));
        assert_eq!(spread(shards).0, 3);
        assert!(controller.partitions().map(|it| &it.leader).eq(&leaders));
    }
}

#[test]
fn a_request_that_must_keep_the_replication_factor_is_held_to_the_latest_one() {
    let mut controller = Controller::with_partition(3, &[1]);
    let keeping = Change::Reassign {
        id: controller.id(),
        target: Some(nodes(&[2])),
        mover: Mover::Operator,
        may_resize: false,
    };
    controller.accept(factor(2));
    controller.refuse(keeping.clone(), Reason::InvalidReplicationFactor);
    controller.accept(factor(1));
    controller.accept(keeping);
}
