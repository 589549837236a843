use super::steps::{Start, set};
use super::*;
use crate::partition::Proposal;
use crate::protocol::LeaderEpoch;

#[test]
fn an_in_sync_follower_takes_over_from_a_fenced_leader_in_a_new_epoch() {
    let mut controller = Controller::trio();
    controller.set_isr(&[1, 3]);
    assert_eq!(controller.state().leader_epoch, LeaderEpoch(0));
    controller.fence(&[1]);
    assert_eq!(controller.leader(), Some(3));
    assert_eq!(controller.state().leader_epoch, LeaderEpoch(1));
    assert_eq!(controller.state().isr, nodes(&[3]));
}

#[test]
fn a_restarted_sole_replica_leads_in_a_new_epoch_even_if_damaged() {
    let mut controller = Controller::with_nodes(1);
    controller.accept(create("t", 1, 1));
    controller.register(Start::after_power_loss(1));
    assert_eq!(controller.leader(), None);
    controller.activate_damaged(1);
    assert_eq!(controller.leader(), Some(1));
    assert_eq!(controller.state().leader_epoch, LeaderEpoch(1));
}

#[test]
fn when_the_last_in_sync_replica_dies_only_one_that_left_below_the_minimum_may_lead() {
    let mut controller = Controller::trio();
    controller.fence(&[2, 3, 1]);
    assert_eq!(controller.state().eligible, nodes(&[3, 1]));
    controller.activate(2);
    assert_eq!(controller.leader(), None);
    controller.activate(3);
    assert_eq!(controller.leader(), Some(3));
    assert_eq!(controller.state().eligible, nodes(&[1]));
    controller.set_isr(&[2, 3]);
    assert_eq!(controller.state().eligible, []);
}

#[test]
fn replicas_that_were_away_when_a_partition_began_below_its_minimum_may_lead() {
    let mut controller = Controller::with_nodes(3);
    controller.fence(&[2, 3]);
    controller.accept(assign(&[(0, &[1, 2, 3])]));
    controller.fence(&[1]);
    controller.activate(3);
    assert_eq!(controller.leader(), Some(3));
}

#[test]
fn after_a_power_loss_everywhere_the_highest_epoch_and_end_leads_once_all_have_reported() {
    for (log_of_3, winner) in [((4, 89), 2), ((4, 91), 3), ((5, 10), 3), ((3, 500), 2)] {
        let mut controller = Controller::trio();
        for node in 1..=3 {
            controller.register(Start::after_power_loss(node));
        }
        controller.activate_with_log(1, 4, 0);
        controller.activate_with_log(2, 4, 90);
        assert_eq!(controller.leader(), None);
        controller.activate_with_log(3, log_of_3.0, log_of_3.1);
        assert_eq!(controller.leader(), Some(winner));
    }
}

#[test]
fn a_replica_that_may_have_lost_writes_waits_for_one_that_has_not() {
    let mut controller = Controller::trio();
    controller.fence(&[1, 2, 3]);
    controller.register(Start::after_power_loss(2));
    // A second start, on the same boot, does not bring the writes back.
    controller.register(Start::of(2));
    controller.activate_with_log(2, 9, 900);
    assert_eq!(controller.leader(), None);
    controller.restart(Start::of(3));
    assert_eq!(controller.leader(), Some(3));
}

#[test]
fn a_new_disk_or_damage_ends_eligibility_and_the_wait_for_that_replica() {
    for has_new_disk in [true, false] {
        let mut controller = Controller::trio();
        controller.fence(&[1, 2, 3]);
        controller.register(Start {
            has_new_disk,
            ..Start::of(3)
        });
        match has_new_disk {
            true => controller.activate(3),
            false => controller.activate_damaged(3),
        }
        assert_eq!(controller.leader(), None);
        controller.restart(Start::after_power_loss(2));
        assert_eq!(controller.leader(), Some(2));
        controller.set_isr(&[2, 3]);
        assert_eq!(controller.state().incomplete, []);
    }
}

#[test]
fn an_operator_can_elect_a_stale_replica_which_is_preferred_to_an_empty_one() {
    let mut controller = Controller::trio();
    controller.refuse(controller.election(true), Reason::ElectionNotNeeded);
    controller.fence(&[3, 2, 1]);
    controller.refuse(controller.election(true), Reason::NoReplicaAvailable);
    controller.restart(Start::with_new_disk(1));
    controller.activate(3);
    assert_eq!(controller.leader(), None);
    controller.accept(controller.election(true));
    assert_eq!(controller.leader(), Some(3));
    assert_eq!(controller.state().eligible, []);
}

#[test]
fn allowing_unclean_elections_elects_at_once_but_no_empty_replica() {
    let mut controller = Controller::trio();
    controller.fence(&[3, 2, 1]);
    controller.restart(Start::with_new_disk(1));
    let allow = |value| set("unclean.leader.election.enable", value);
    controller.accept(allow("true"));
    controller.accept(allow("false"));
    controller.activate(3);
    assert_eq!(controller.leader(), None);
    controller.accept(allow("true"));
    assert_eq!(controller.leader(), Some(3));
}

#[test]
fn lowering_the_minimum_at_any_level_clears_the_eligible_replicas() {
    for level in ["topic", "cluster", "node"] {
        let mut controller = Controller::trio();
        controller.fence(&[3, 2]);
        assert_eq!(controller.state().eligible, nodes(&[2]));
        let mut change = set("min.insync.replicas", "1");
        if let ("cluster", Change::Configure { target, .. }) = (level, &mut change) {
            *target = Target::Cluster;
        } else if level == "node" {
            let settings = &[("min.insync.replicas", "1")];
            change = controller.registration(Start {
                settings,
                ..Start::of(3)
            });
        }
        controller.accept(change);
        assert_eq!(controller.state().eligible, [], "{level}");
    }
}

#[test]
fn lowering_the_minimum_does_not_strand_a_partition_that_has_no_leader() {
    let mut controller = Controller::trio();
    controller.fence(&[3, 2, 1]);
    controller.accept(set("min.insync.replicas", "1"));
    controller.activate(2);
    assert_eq!(controller.leader(), Some(2));
    assert_eq!(controller.state().eligible, []);
}

#[test]
fn a_proposal_takes_effect_once_even_if_repeated_in_one_request() {
    let mut controller = Controller::trio();
    let shrink = controller.isr_proposal(&[1, 2]);
    let verdicts = controller.ask(vec![shrink.clone(), shrink.clone()], false);
    assert_eq!(verdicts, [None, Some(Reason::StaleProposal)]);
    controller.set_isr(&[1, 2, 3]);
    controller.refuse(shrink, Reason::StaleProposal);
}

#[test]
fn a_replica_joins_only_while_active_in_the_incarnation_that_caught_up() {
    let mut controller = Controller::trio();
    controller.fence(&[3]);
    let while_fenced = controller.isr_proposal(&[1, 2, 3]);
    let verdicts = controller.ask(vec![while_fenced.clone()], false);
    assert_eq!(verdicts, [Some(Reason::IneligibleReplica)]);
    controller.activate(3);
    controller.refuse(while_fenced, Reason::StaleProposal);

    let before_restart = controller.isr_proposal(&[1, 2, 3]);
    controller.restart(Start::of(3));
    let verdicts = controller.ask(vec![before_restart], false);
    assert_eq!(verdicts, [Some(Reason::IneligibleReplica)]);
    controller.set_isr(&[1, 2, 3]);
}

#[test]
fn a_malformed_proposal_changes_only_the_revision() {
    let mut controller = Controller::trio();
    let isr = |ids: &[i32]| Proposal::Isr(ids.iter().map(|&id| (NodeId(id), 1)).collect());
    let unasked = Proposal::HandOver { is_caught_up: true };
    for proposal in [isr(&[]), isr(&[2, 3]), isr(&[1, 1]), isr(&[1, 4]), unasked] {
        let mut expected = controller.state().clone();
        expected.revision += 1;
        let verdicts = controller.ask(vec![controller.proposal(proposal)], false);
        assert_eq!(verdicts, [Some(Reason::InvalidRequest)]);
        assert_eq!(*controller.state(), expected);
    }
}

#[test]
fn the_preferred_leader_gets_its_partition_back_only_once_it_has_caught_up() {
    let mut controller = Controller::trio();
    controller.refuse(controller.election(false), Reason::ElectionNotNeeded);
    controller.restart(Start::of(1));
    controller.refuse(
        controller.election(false),
        Reason::PreferredLeaderUnavailable,
    );
    assert!(!controller.image.has_misplaced_leaders());
    controller.set_isr(&[1, 2, 3]);

    controller.accept(controller.election(false));
    controller.hand_over(false);
    assert_eq!(controller.leader(), Some(2));
    assert!(controller.image.has_misplaced_leaders());

    controller.accept(Change::BalanceLeaders);
    assert!(!controller.image.has_misplaced_leaders());
    controller.hand_over(true);
    assert_eq!(controller.leader(), Some(1));
    assert_eq!(controller.state().isr, nodes(&[1, 2, 3]));
}

#[test]
fn a_hand_over_is_dropped_when_its_successor_leaves_the_isr() {
    let mut controller = Controller::trio();
    controller.restart(Start::of(1));
    controller.set_isr(&[1, 2, 3]);
    controller.accept(Change::BalanceLeaders);
    let late = controller.proposal(Proposal::HandOver { is_caught_up: true });
    controller.stop(1);
    assert_eq!(controller.state().successor, None);
    controller.refuse(late, Reason::StaleProposal);
}

#[test]
fn a_stopping_leader_hands_over_to_whichever_follower_is_in_sync_caught_up_or_not() {
    let mut controller = Controller::trio();
    controller.stop(1);
    assert_eq!(controller.state().successor, Some(NodeId(2)));
    controller.fence(&[2]);
    assert_eq!(controller.state().successor, Some(NodeId(3)));
    controller.set_isr(&[1]);
    assert!(!controller.image.awaits_hand_over(NodeId(1)));
    controller.set_isr(&[1, 3]);
    assert!(controller.image.awaits_hand_over(NodeId(1)));
    controller.hand_over(false);
    assert_eq!(controller.state().isr, nodes(&[3]));
    assert_eq!(controller.leader(), Some(3));
    assert!(!controller.image.awaits_hand_over(NodeId(1)));
}

#[test]
fn a_failover_is_shared_evenly_even_if_every_partition_lists_the_same_follower_first() {
    let mut controller = Controller::with_nodes(3);
    let same: Vec<_> = (0..10).map(|index| (index, &[1, 2, 3][..])).collect();
    controller.accept(assign(&same));
    controller.fence(&[1]);
    assert_eq!(spread(controller.partitions().map(|it| it.leader)), (2, 0));
}

#[test]
fn a_failover_of_fifty_thousand_partitions_is_even_and_fits_the_disk_reserve() {
    let mut controller = Controller::with_nodes(3);
    controller.accept(create("t", 50_000, 3));
    let (node, incarnation) = (NodeId(1), 1);
    let request = Change::FenceNode { node, incarnation }.into();
    let decision = decide(&controller.image, &request, &mut controller.random);
    assert!(crate::storage::archive::encode(&decision.records).len() < 500_000);
    let image = controller.image.advanced(1, decision.records).unwrap();
    assert_eq!(spread(image.partitions().map(|it| it.leader)), (2, 0));
}
