use super::steps::Start;
use super::*;
use crate::metadata::{BrokerSettings, TopicSettings};

fn topic_settings(controller: &Controller) -> TopicSettings {
    let image = &controller.image;
    TopicSettings::resolve(&NodeSettings::default(), image, image.topic("t").unwrap())
}

#[test]
fn a_repeated_registration_is_answered_but_not_redone() {
    let mut controller = Controller::trio();
    let registration = controller.registration(Start::of(1));
    controller.accept(registration.clone());
    controller.activate(1);
    let decision = decide(
        &controller.image,
        &registration.into(),
        &mut controller.random,
    );
    assert_eq!(
        decision.verdicts,
        [Ok(Outcome::Registered { incarnation: 2 })]
    );
    assert_eq!(decision.records, []);
}

#[test]
fn word_of_an_earlier_incarnation_changes_nothing() {
    let mut controller = Controller::trio();
    controller.restart(Start::of(1));
    let (node, incarnation) = (NodeId(1), 1);
    for change in [
        activate(1, 1),
        activate(4, 1),
        Change::FenceNode { node, incarnation },
        Change::StopNode { node, incarnation },
    ] {
        controller.refuse(change, Reason::StaleIncarnation);
    }
}

#[test]
fn a_late_activation_does_not_undo_a_stop() {
    let mut controller = Controller::trio();
    controller.stop(2);
    controller.activate(2);
    assert!(!controller.image.is_active(NodeId(2)));
}

#[test]
fn another_directory_gets_a_node_id_only_once_its_holder_is_fenced() {
    let mut controller = Controller::trio();
    let emptied = controller.registration(Start::with_new_disk(1));
    controller.refuse(emptied.clone(), Reason::NodeIdTaken);
    controller.fence(&[1]);
    controller.accept(emptied);
    assert_eq!(controller.state().incomplete, nodes(&[1]));
    controller.refuse(activate(1, 1), Reason::StaleIncarnation);
}

#[test]
fn a_directory_of_another_cluster_cannot_register() {
    let mut controller = Controller::with_nodes(1);
    let mut change = register(2, None);
    if let Change::RegisterNode { cluster_id, .. } = &mut change {
        *cluster_id = Some("other".into());
    }
    controller.refuse(change, Reason::WrongCluster);
}

#[test]
fn the_cluster_version_rises_with_the_last_upgrade_and_then_keeps_old_releases_out() {
    let mut controller = Controller::with_nodes(3);
    let cluster_id = controller.image.cluster_id().to_owned();
    let release = |node, cluster_versions| Start {
        cluster_versions,
        ..Start::of(node)
    };
    let too_new = controller.registration(release(1, (2, 3)));
    controller.refuse(too_new, Reason::UnsupportedVersion);
    for (node, highest) in [(1, 2), (1, 1), (1, 3), (2, 2), (3, 2)] {
        assert_eq!(controller.image.format_version(), 1);
        controller.restart(release(node, (1, highest)));
    }
    assert_eq!(controller.image.format_version(), 2);
    assert_eq!(controller.image.cluster_id(), cluster_id);
    let too_old = controller.registration(release(1, (1, 1)));
    controller.refuse(too_old, Reason::UnsupportedVersion);
}

#[test]
fn nodes_that_disagree_on_election_settings_all_use_the_most_cautious() {
    let mut controller = Controller::trio();
    const UNCLEAN: &str = "unclean.leader.election.enable";
    let mut restart = |node, settings| {
        controller.restart(Start {
            settings,
            ..Start::of(node)
        });
        let settings = topic_settings(&controller);
        (settings.min_insync_replicas, settings.unclean_election)
    };
    assert_eq!(
        restart(1, &[("min.insync.replicas", "3"), (UNCLEAN, "true")]),
        (Some(3), true)
    );
    assert_eq!(
        restart(2, &[("min.insync.replicas", "10"), (UNCLEAN, "false")]),
        (Some(10), false)
    );
    assert_eq!(restart(2, &[]), (Some(3), true));
    assert_eq!(restart(1, &[]), (None, false));
}

#[test]
fn a_topic_made_while_a_node_is_down_still_gets_three_replicas_evenly_placed() {
    let mut controller = Controller::with_nodes(3);
    controller.fence(&[1]);
    let defaults = BrokerSettings::resolve(&NodeSettings::default(), &controller.image);
    controller.accept(create("t", 12, defaults.default_replication_factor));
    let configured = topic_settings(&controller).min_insync_replicas;
    assert_eq!(controller.state().min_insync_replicas(configured), 2);
    let partitions = || controller.partitions();
    assert_eq!(spread(partitions().map(|it| it.preferred_leader())), (3, 0));
    assert_eq!(spread(partitions().map(|it| it.leader)), (2, 0));
    assert!(partitions().all(|it| it.isr.len() == 2 && !it.isr.contains(&NodeId(1))));
}

#[test]
fn a_fenced_node_gets_no_replica_that_an_active_one_could_hold() {
    let mut controller = Controller::with_nodes(3);
    controller.fence(&[1]);
    controller.accept(create("t", 6, 2));
    assert!(
        controller
            .partitions()
            .all(|it| it.replica_on(NodeId(1)).is_none())
    );
    controller.fence(&[2, 3]);
    controller.refuse(create("u", 1, 3), Reason::InvalidReplicationFactor);
}
