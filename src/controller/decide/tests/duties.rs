use super::steps::{Start, duty, factor, forced_departure, recommission, removal};
use super::*;
use crate::metadata::{BrokerSettings, OFFSETS_TOPIC, RemovedNode};

#[test]
fn a_node_in_maintenance_hands_over_and_leads_again_only_afterwards_even_if_it_restarts() {
    let mut controller = Controller::trio();
    controller.accept(duty(1, Duty::Maintenance));
    controller.hand_over(true);
    assert_eq!(controller.leader(), Some(2));
    assert_eq!(controller.state().isr, nodes(&[1, 2, 3]));

    controller.restart(Start::of(1));
    controller.catch_up();
    controller.accept(Change::BalanceLeaders);
    assert!(controller.successor().is_none() && !controller.image.has_misplaced_leaders());
    controller.refuse(
        controller.election(false),
        Reason::PreferredLeaderUnavailable,
    );

    controller.accept(duty(1, Duty::Regular));
    controller.accept(Change::BalanceLeaders);
    assert_eq!(controller.successor(), Some(1));
    controller.accept(duty(1, Duty::Maintenance));
    assert_eq!(controller.successor(), None);
}

#[test]
fn a_node_in_maintenance_leads_only_for_as_long_as_no_other_can() {
    let mut controller = Controller::trio();
    controller.accept(duty(2, Duty::Maintenance));
    controller.fence(&[1]);
    assert_eq!(controller.leader(), Some(3));
    controller.fence(&[3]);
    assert_eq!(controller.leader(), Some(2));
    controller.activate(1);
    controller.set_isr(&[1, 2]);
    assert_eq!(controller.successor(), Some(1));
}

#[test]
fn new_replicas_go_to_nodes_in_maintenance_only_if_the_others_are_too_few() {
    let mut controller = Controller::with_nodes(4);
    controller.accept(duty(1, Duty::Leaving));
    controller.accept(duty(2, Duty::Maintenance));
    for (replicas, used) in [(2, &[3, 4][..]), (3, &[2, 3, 4])] {
        controller.accept(create("t", 12, replicas));
        let held: BTreeSet<_> = controller.partitions().flat_map(|it| it.nodes()).collect();
        assert!(held.into_iter().eq(nodes(used)));
        assert!(
            controller
                .partitions()
                .all(|it| it.leader > Some(NodeId(2)))
        );
        controller.accept(delete("t"));
    }
    controller.accept(duty(2, Duty::Leaving));
    let defaults = BrokerSettings::resolve(&NodeSettings::default(), &controller.image);
    assert_eq!(defaults.default_replication_factor, 2);
}

#[test]
fn a_node_may_not_leave_too_few_behind() {
    let mut controller = Controller::with_partition(4, &[1, 2, 3]);
    controller.refuse(duty(5, Duty::Leaving), Reason::UnknownNode);
    controller.accept(duty(4, Duty::Leaving));
    controller.refuse(forced_departure(1), Reason::TooFewNodes);
    let decision = decide(
        &controller.image,
        &duty(1, Duty::Leaving).into(),
        &mut Rng::new(),
    );
    assert!(
        decision.verdicts[0]
            .as_ref()
            .unwrap_err()
            .message
            .contains("topic t has 3")
    );
    controller.accept(recommission(4));
    controller.accept(duty(1, Duty::Leaving));

    Controller::with_nodes(1).refuse(duty(1, Duty::Leaving), Reason::TooFewNodes);
}

#[test]
fn internal_topics_shrink_with_the_cluster_down_to_one_node() {
    let mut controller = Controller::with_nodes(3);
    let Change::CreateTopic(topic) = create(OFFSETS_TOPIC, 6, 3) else {
        unreachable!()
    };
    controller.accept(Change::CreateInternalTopic(topic));
    for node in [3, 1] {
        controller.accept(duty(node, Duty::Leaving));
        controller.catch_up();
        controller.accept(removal(node));
    }
    assert!(
        controller
            .partitions()
            .all(|it| it.nodes().eq([NodeId(2)]) && !it.is_pinned)
    );
}

#[test]
fn a_dead_node_with_the_only_copy_leaves_only_by_force() {
    for (replicas, heir) in [(&[1][..], 2), (&[1, 3], 3)] {
        let mut controller = Controller::with_partition(3, replicas);
        controller.set_isr(&[1]);
        controller.fence(&[1]);
        controller.refuse(duty(1, Duty::Leaving), Reason::OnlyCopy);
        controller.accept(forced_departure(1));
        assert_eq!(controller.leader(), Some(heir));
        assert_eq!(controller.state().destination().len(), replicas.len());
    }
}

#[test]
fn a_dead_node_needs_no_force_while_another_replica_has_everything() {
    let mut controller = Controller::with_partition(5, &[1, 2, 3]);
    controller.fence(&[3, 2, 1]);
    controller.accept(duty(1, Duty::Leaving));
    controller.accept(forced_departure(1));
    assert_eq!(controller.state().eligible, nodes(&[2, 1]));
    controller.refuse(duty(2, Duty::Leaving), Reason::OnlyCopy);

    // With no replica to elect, force waits for another time.
    controller.accept(forced_departure(2));
    assert_eq!(controller.state().eligible, nodes(&[2, 1]));
    controller.activate(3);
    controller.accept(forced_departure(2));
    assert_eq!(controller.leader(), Some(3));
}

#[test]
fn an_emptied_node_is_removed_and_its_directory_never_gets_back_in() {
    let mut controller = Controller::with_partition(3, &[3]);
    controller.refuse(removal(2), Reason::NodeInUse);
    controller.accept(duty(3, Duty::Leaving));
    controller.accept(controller.reassignment(Mover::Balancer, Some(&[1])));
    controller.refuse(removal(3), Reason::NodeInUse);
    controller.catch_up();
    let before = controller.image.clone();
    controller.accept(removal(3));
    assert!(Delta::between(&before, &controller.image).nodes_changed);
    controller.refuse(removal(3), Reason::UnknownNode);
    assert_eq!(controller.image.unused_node_id(), NodeId(4));

    controller.refuse(register(3, None), Reason::NodeRemoved);
    controller.restart(Start::with_new_disk(3));
    let image = &controller.image;
    assert_eq!(
        (image.duty(NodeId(3)), controller.incarnation(3)),
        (Duty::Regular, 2)
    );
    assert!(image.was_removed(NodeId(3), 3) && !image.was_removed(NodeId(3), 103));
    assert!(Image::default().advanced(0, image.snapshot()).unwrap() == *image);
}

#[test]
fn the_settings_of_a_removed_node_no_longer_count() {
    let mut controller = Controller::with_partition(4, &[1, 2, 3]);
    let settings = &[("min.insync.replicas", "3")];
    controller.restart(Start {
        settings,
        ..Start::of(4)
    });
    controller.fence(&[3]);
    assert_eq!(controller.state().eligible, nodes(&[3]));
    controller.accept(duty(4, Duty::Leaving));
    controller.accept(removal(4));
    assert_eq!(controller.state().eligible, []);
}

#[test]
fn old_removals_are_forgotten_but_not_the_highest_id() {
    let removal = |id| {
        Record::NodeRemoved(RemovedNode {
            id: NodeId(id),
            directory_id: 1,
            incarnation: 1,
        })
    };
    let image = Image::default()
        .advanced(0, [5000].into_iter().chain(1..2000).map(removal))
        .unwrap();
    assert_eq!(image.removed_nodes().len(), 1024);
    assert_eq!(image.unused_node_id(), NodeId(5001));
    let image = Image::default()
        .advanced(0, [1, i32::MAX].map(removal))
        .unwrap();
    assert_eq!(image.unused_node_id(), NodeId(2));
}

#[test]
fn only_a_recommission_calls_a_decommission_off() {
    let mut controller = Controller::with_nodes(2);
    controller.accept(duty(1, Duty::Leaving));
    for other in [Duty::Maintenance, Duty::Regular] {
        controller.refuse(duty(1, other), Reason::InvalidRequest);
    }
    controller.accept(recommission(1));
    assert_eq!(controller.image.duty(NodeId(1)), Duty::Regular);
}

#[test]
fn while_a_node_leaves_nothing_gets_more_replicas_than_nodes_will_remain() {
    let mut controller = Controller::with_partition(3, &[1, 2, 3]);
    controller.fence(&[2]);
    controller.reassign(&[1, 2]);
    controller.accept(duty(3, Duty::Leaving));
    for change in [
        create("wide", 1, 3),
        factor(3),
        controller.reassignment(Mover::Operator, Some(&[1, 2, 3])),
        controller.reassignment(Mover::Operator, None),
    ] {
        controller.refuse(change, Reason::InvalidReplicationFactor);
    }

    let Change::CreateTopic(topic) = create(OFFSETS_TOPIC, 1, 3) else {
        unreachable!()
    };
    controller.accept(Change::CreateInternalTopic(topic));
    let offsets = controller.image.topic(OFFSETS_TOPIC).unwrap();
    assert_eq!(offsets.replication_factor(), 2);
}
