//! Nodes join, leave and are replaced, and the controller keeps its voters.

use super::network::Network;
use crate::controller::decide::tests::create;
use crate::controller::{Change, Dismissal, Edit, MemberError, Operation, QuorumStatus, Target};
use crate::metadata::Duty;
use crate::protocol::NodeId;

/// A single node, joined by others up to `count`, each through the one before.
fn grown(count: i32, seed: u64) -> Network {
    let mut network = Network::new(1, seed);
    network.heal();
    network.ask(1, create("kept", 1, 1)).unwrap();
    for id in 2..=count {
        network.add(id, id - 1);
        network.heal();
    }
    network.run_ms(1000);
    network
}

fn set(network: &mut Network, name: &str, value: &str) {
    let change = Change::Configure {
        target: Target::Cluster,
        edits: vec![Edit {
            name: name.into(),
            operation: Operation::Set(value.into()),
        }],
        replace: false,
    };
    network.ask(1, change).unwrap();
}

fn set_duty(network: &mut Network, asker: i32, id: i32, duty: Duty) {
    let (node, force) = (NodeId(id), false);
    network
        .ask(asker, Change::SetDuty { node, duty, force })
        .unwrap();
}

fn remove(network: &mut Network, asker: i32, id: i32) {
    set_duty(network, asker, id, Duty::Leaving);
    let node = NodeId(id);
    network.ask(asker, Change::RemoveNode { node }).unwrap();
}

fn learners(status: QuorumStatus) -> Vec<i32> {
    status.learners.iter().map(|seat| seat.node.0).collect()
}

#[test]
fn a_single_node_grows_to_three_voters_or_five_if_asked_and_restarts_with_no_seed() {
    assert_eq!(grown(2, 0).voters(), [1]);
    let mut network = grown(6, 0);
    assert_eq!(network.voters(), [1, 2, 3]);
    assert_eq!(learners(network.member(6).status()), [4, 5, 6]);
    let contacts: Vec<_> = network.member(6).contacts().keys().map(|it| it.0).collect();
    assert_eq!(contacts, [1, 2, 3]);
    assert!(network.fenced.is_empty());

    set(&mut network, "controller.voter.count", "5");
    network.run_until(|it| it.voters() == [1, 2, 3, 4, 5]);
    for id in 1..=6 {
        network.kill(id);
        (network.host(id).seed, network.host(id).voters) = (None, vec![id]);
    }
    network.heal();
    assert!(network.member(6).image().topic("kept").is_some());
    network.ask(6, create("through-a-learner", 1, 6)).unwrap();
}

#[test]
fn founders_beyond_the_voter_count_become_learners() {
    for (founders, voters) in [(2, 2), (4, 3), (5, 5), (7, 5)] {
        let mut network = Network::new(founders, 0);
        network.heal();
        network.run_ms(2000);
        assert_eq!(network.voters().len(), voters);
    }
}

#[test]
fn a_silent_voter_is_replaced_after_a_while_and_returns_as_a_learner() {
    let mut network = grown(4, 0);
    network.kill(2);
    assert!(network.run_until(|it| it.voters() == [1, 3, 4]) > 29_000);
    network.kill(3);
    network.ask(4, create("t", 1, 1)).unwrap();
    network.heal();
    assert_eq!(learners(network.member(2).status()), [2]);
}

#[test]
fn a_session_as_short_as_the_heartbeat_interval_gets_no_live_node_fenced() {
    let mut network = Network::formed(0);
    set(&mut network, "broker.session.timeout.ms", "200");
    // Sessions that began at the old pace may lapse once.
    network.run_ms(1000);
    network.fenced.clear();
    network.run_ms(5000);
    assert!(network.fenced.is_empty() && network.member(1).image().is_active(NodeId(2)));
}

#[test]
fn a_node_that_missed_the_change_of_every_voter_finds_the_new_ones() {
    let mut network = Network::formed(0);
    network.add(4, 1);
    network.heal();
    network.kill(4);
    let mut sleeper = network.discard(4);
    for id in 5..=7 {
        network.add(id, 1);
    }
    network.heal();
    for id in 1..=3 {
        remove(&mut network, 5, id);
        network.run_until(|it| it.peek(id).is_removed);
        network.discard(id);
    }
    sleeper.seed = None;
    *network.add(4, 1) = sleeper;
    network.heal();
    assert_eq!(network.voters(), [5, 6, 7]);
}

#[test]
fn a_controller_in_maintenance_passes_its_place_on_and_keeps_its_vote() {
    let mut network = Network::formed(0);
    let controller = network.controller();
    set_duty(&mut network, 1, controller, Duty::Maintenance);
    network.run_until(|it| (it.member(1).controller()).is_some_and(|it| it.0 != controller));
    assert_eq!(network.voters(), [1, 2, 3]);
}

#[test]
fn a_leaving_voter_with_no_replacement_helps_the_others_over_the_controllers_death() {
    let mut network = Network::formed(0);
    let [controller, leaving, other] = network.roles();
    set_duty(&mut network, other, leaving, Duty::Leaving);
    network.run_ms(2000);
    network.kill(controller);
    network.ask(other, create("t", 1, 1)).unwrap();
}

#[test]
fn removed_nodes_stop_and_are_refused_and_the_last_one_has_no_timer() {
    let mut network = Network::formed(0);
    network.add(4, 1);
    network.heal();
    // It is down, and so never learns of its removal.
    network.kill(2);
    for id in [2, 1, 3] {
        remove(&mut network, 4, id);
        network.run_until(|it| it.peek(id).is_removed || it.peek(id).member.is_none());
        network.kill(id);
        network.run_ms(2000);
        network.start(id);
        network.run_until(|it| it.peek(id).failure.is_some());
        let refusal = MemberError::Dismissed(NodeId(id), Dismissal::Removed);
        assert_eq!(network.discard(id).failure, Some(refusal));
    }
    network.run_until(|it| it.member(4).poll_timeout().is_none());
    assert_eq!(network.member(4).status().node_count(), 1);
    network.kill(4);
    network.heal();
    network.ask(4, create("t", 1, 1)).unwrap();
}

#[test]
fn a_node_that_is_removed_at_any_step_of_its_start_is_told_just_that() {
    for delay_ms in (0..100).step_by(10) {
        let mut network = Network::formed(0);
        let [controller, leaving, _] = network.roles();
        set_duty(&mut network, controller, leaving, Duty::Leaving);
        network.kill(leaving);
        network.start(leaving);
        network.run_ms(delay_ms);
        let node = NodeId(leaving);
        network.submit(controller, Change::RemoveNode { node });
        network.run_until(|it| it.peek(leaving).is_removed || it.peek(leaving).failure.is_some());
        if let Some(failure) = network.discard(leaving).failure {
            let refusal = MemberError::Dismissed(node, Dismissal::Removed);
            assert_eq!(failure, refusal, "after {delay_ms} ms");
        }
    }
}

#[test]
fn the_id_of_a_running_node_is_refused_and_unseats_nobody() {
    let mut network = grown(4, 0);
    let before = network.member(1).image().version();
    for taken in [2, 4] {
        network.add(9, 3).poses_as = Some(taken);
        network.start(9);
        network.run_until(|it| it.peek(9).failure.is_some());
        let refusal = MemberError::Dismissed(NodeId(taken), Dismissal::IdTaken);
        assert_eq!(network.discard(9).failure, Some(refusal));
    }
    assert_eq!(network.member(1).image().version(), before);
}

#[test]
fn a_lost_log_is_refilled_under_a_new_raft_id_and_never_founds_a_cluster() {
    let mut network = Network::formed(0);
    let before = network.member(2).status().voters[0];
    network.kill(1);
    network.host(1).stored.clear();
    network.heal();
    let after = network.member(2).status().voters[0];
    assert!(after.node == before.node && after.raft_id != before.raft_id);
    assert!(after.is_of(network.member(2).image().node(NodeId(1)).unwrap()));

    for id in 1..=3 {
        network.kill(id);
        network.host(id).stored.clear();
    }
    (1..=3).for_each(|id| network.start(id));
    network.run_ms(5000);
    assert!((1..=3).all(|id| network.peek(id).stored.is_empty()));
}

#[test]
fn under_random_faults_a_cluster_grows_and_changes_its_voters_and_all_agree() {
    for seed in 0..6 {
        println!("seed {seed}");
        let mut network = grown(1, seed);
        set(&mut network, "controller.voter.replace.ms", "1500");
        for id in 2..=6 {
            network.add(id, 1).rack = Some(format!("rack{}", id % 3));
        }
        (network.loss_percent, network.max_delay_ms) = (5, 100);
        let mut asked = Vec::new();
        for round in 0..40 {
            let id = network.random.i32(1..=6);
            match network.random.u32(..8) {
                _ if network.peek(id).member.is_none() => network.start(id),
                0 | 1 => network.kill(id),
                2 => network.isolate(id),
                3 | 4 => network.cuts.clear(),
                _ => {
                    let name = format!("t{round}");
                    asked.push((network.submit(id, create(&name, 1, 1)), name));
                }
            }
            let pause_ms = network.random.u64(..900);
            network.run_ms(pause_ms);
        }
        network.heal();
        network.run_until(|it| it.voters().len() == 3);
        for (ticket, name) in asked {
            let is_made = network.answers.get(&ticket).is_some_and(|it| it[0].is_ok());
            assert!(!is_made || network.member(1).image().topic(&name).is_some());
        }
    }
}
