use super::steps::{Start, duty, factor, set};
use super::*;
use crate::protocol::LeaderEpoch;

#[test]
fn a_full_leader_hands_over_stays_in_sync_and_is_elected_last() {
    let mut controller = Controller::trio();
    controller.accept(duty(3, Duty::Maintenance));
    controller.ail(1, Ailment::Full);
    controller.hand_over(true);
    assert_eq!(controller.state().isr, nodes(&[1, 2, 3]));
    assert!(!controller.image.has_misplaced_leaders());
    controller.fence(&[2]);
    assert_eq!(controller.leader(), Some(3));
    controller.heal(1);
    assert_eq!(controller.successor(), Some(1));
}

#[test]
fn when_every_drive_is_full_the_leader_stays() {
    let mut controller = Controller::trio();
    for (node, successor) in [(1, Some(2)), (2, Some(3)), (3, None)] {
        controller.ail(node, Ailment::Full);
        assert_eq!(controller.successor(), successor);
    }
}

#[test]
fn a_move_does_not_hand_over_to_a_full_drive() {
    let mut controller = Controller::with_partition(2, &[1]);
    controller.reassign(&[2]);
    controller.ail(2, Ailment::Full);
    controller.set_isr(&[1, 2]);
    assert_eq!(controller.successor(), None);
    controller.heal(2);
    assert_eq!(controller.successor(), Some(2));
}

#[test]
fn a_damaged_or_offline_follower_is_out_until_it_has_healed_and_caught_up() {
    for ailment in [Ailment::Damaged, Ailment::Offline] {
        let mut controller = Controller::trio();
        controller.fence(&[3]);
        controller.ail(2, ailment);
        let state = controller.state();
        assert_eq!(
            (&state.isr, &state.incomplete),
            (&nodes(&[1]), &nodes(&[2]))
        );
        assert_eq!(state.eligible, []);
        let verdicts = controller.ask(vec![controller.isr_proposal(&[1, 2])], false);
        assert_eq!(verdicts, [Some(Reason::IneligibleReplica)]);
        controller.heal(2);
        controller.set_isr(&[1, 2]);
        assert_eq!(controller.state().incomplete, []);
    }
}

#[test]
fn an_offline_leader_is_replaced_at_once() {
    let mut controller = Controller::trio();
    controller.ail(1, Ailment::Offline);
    assert_eq!(controller.leader(), Some(2));
    assert_eq!(controller.state().incomplete, nodes(&[1]));
}

#[test]
fn a_damaged_leader_goes_on_until_it_has_a_follower_to_hand_over_to() {
    let mut controller = Controller::trio();
    controller.set_isr(&[1]);
    controller.ail(1, Ailment::Damaged);
    assert_eq!(
        (controller.leader(), controller.successor()),
        (Some(1), None)
    );
    controller.set_isr(&[1, 3]);
    controller.hand_over(true);
    let state = controller.state();
    assert_eq!(
        (&state.isr, &state.incomplete),
        (&nodes(&[3]), &nodes(&[1]))
    );
}

#[test]
fn a_restart_clears_a_nodes_ailments_and_a_damaged_leader_gives_way_to_an_eligible_replica() {
    let mut controller = Controller::trio();
    controller.fence(&[2, 3]);
    controller.ail(1, Ailment::Damaged);
    let late = controller.report(1, Some(Ailment::Offline));
    controller.restart(Start::of(1));
    assert!(controller.leader().is_none() && controller.state().ailing.is_empty());
    controller.refuse(late, Reason::StaleIncarnation);
    controller.activate(3);
    assert_eq!(controller.leader(), Some(3));
}

#[test]
fn a_damaged_leader_that_alone_has_the_latest_records_leads_again_unless_it_lost_its_end() {
    let mut controller = Controller::with_partition(2, &[1, 2]);
    controller.set_isr(&[1]);
    controller.ail(1, Ailment::Damaged);
    controller.fence(&[1]);
    controller.activate(1);
    assert_eq!(controller.leader(), Some(1));
    controller.restart(Start::of(1));
    assert_eq!(controller.leader(), Some(1));

    controller.register(Start::of(1));
    controller.activate_damaged(1);
    assert_eq!(controller.leader(), None);
}

#[test]
fn a_sole_replica_leads_again_when_its_drive_is_back() {
    let mut controller = Controller::with_partition(1, &[1]);
    controller.ail(1, Ailment::Offline);
    assert_eq!(controller.leader(), None);
    controller.refuse(controller.election(true), Reason::NoReplicaAvailable);
    controller.heal(1);
    assert_eq!(controller.leader(), Some(1));
    assert_eq!(controller.state().leader_epoch, LeaderEpoch(1));
}

#[test]
fn a_sole_replica_whose_drive_is_lost_gives_way_to_an_empty_one_only_when_asked() {
    let mut controller = Controller::with_partition(2, &[1]);
    controller.ail(1, Ailment::Offline);
    controller.reassign(&[2]);
    assert_eq!(controller.leader(), None);
    controller.accept(controller.election(true));
    assert_eq!(
        (controller.leader(), controller.replicas()),
        (Some(2), vec![2])
    );
}

#[test]
fn a_damaged_sole_replica_leads_after_a_restart_while_others_are_being_added() {
    let mut controller = Controller::with_partition(3, &[1]);
    controller.accept(factor(3));
    controller.ail(1, Ailment::Damaged);
    controller.register(Start::of(1));
    controller.activate_damaged(1);
    assert_eq!(controller.leader(), Some(1));
}

#[test]
fn a_report_of_what_is_known_or_of_a_replica_that_has_gone_changes_nothing() {
    let mut controller = Controller::with_partition(2, &[1]);
    controller.ail(1, Ailment::Full);
    let (before, late) = (controller.image.clone(), controller.report(1, None));
    controller.ail(1, Ailment::Full);
    controller.ail(2, Ailment::Offline);
    assert!(controller.image == before);
    controller.accept(delete("t"));
    controller.accept(late);
}

#[test]
fn of_incomplete_replicas_an_unclean_election_takes_a_mended_one_before_an_emptied_one() {
    for ailment in [Ailment::Damaged, Ailment::Offline] {
        let mut controller = Controller::trio();
        controller.fence(&[1]);
        controller.restart(Start::with_new_disk(1));
        controller.ail(3, ailment);
        controller.fence(&[2]);
        controller.restart(Start::with_new_disk(2));
        controller.heal(3);
        assert_eq!(controller.leader(), None);
        controller.accept(controller.election(true));
        assert_eq!(controller.leader(), Some(3), "{ailment:?}");
    }
}

#[test]
fn a_mended_replica_loses_its_place_with_its_disk_or_its_drive() {
    for has_new_disk in [true, false] {
        let mut controller = Controller::trio();
        controller.ail(3, Ailment::Damaged);
        controller.heal(3);
        controller.ail(2, Ailment::Damaged);
        if has_new_disk {
            controller.fence(&[2]);
            controller.restart(Start::with_new_disk(2));
        } else {
            controller.ail(2, Ailment::Offline);
            controller.heal(2);
        }
        controller.fence(&[1]);
        controller.restart(Start::with_new_disk(1));
        controller.accept(controller.election(true));
        assert_eq!(controller.leader(), Some(3));
    }
}

#[test]
fn an_emptied_replica_is_not_elected_unasked_while_a_mended_one_is_away() {
    let mut controller = Controller::with_partition(2, &[1, 2]);
    controller.accept(set("unclean.leader.election.enable", "true"));
    controller.ail(2, Ailment::Damaged);
    controller.heal(2);
    controller.fence(&[2, 1]);
    controller.restart(Start::with_new_disk(1));
    assert_eq!(controller.leader(), None);
    controller.activate(2);
    assert_eq!(controller.leader(), Some(2));
}
