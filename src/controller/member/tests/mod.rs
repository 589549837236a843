mod membership;
mod network;
mod recovery;

use std::collections::BTreeSet;
use std::time::Duration;

use self::network::Network;
use super::{Member, MemberError};
use crate::controller::decide::tests::create;
use crate::controller::{Change, Outcome, Reason};
use crate::metadata::NodeStatus::{Active, Fenced, Stopping};
use crate::protocol::NodeId;

fn trouble(network: &Network, id: i32) -> String {
    network.member(id).trouble(network.now).unwrap()
}

#[test]
fn a_single_node_serves_with_no_timer() {
    let mut network = Network::new(1, 0);
    network.heal();
    assert_eq!(network.member(1).poll_timeout(), None);
    assert!(network.ask(1, create("t", 1, 1)).is_ok());
    network.drive(1, Member::handle_stop);
    assert!(network.has_handed_over(1));
}

#[test]
fn a_cluster_forms_only_once_all_voters_have_met() {
    let mut network = Network::new(3, 0);
    network.start(1);
    network.start(2);
    network.run_ms(5000);
    assert!(network.host(1).stored.is_empty() && network.host(2).stored.is_empty());
    assert_eq!(
        trouble(&network, 1),
        "waiting for node 3 to form the cluster"
    );
    let start = network.now;
    network.heal();
    assert!(network.now - start < Duration::from_secs(1));
}

#[test]
fn one_cluster_forms_whatever_crashes_or_is_lost_meanwhile() {
    for seed in 0..40 {
        let mut network = Network::new(3, seed);
        (network.loss_percent, network.max_delay_ms) = (20, 150);
        network.sync_time = Duration::from_millis(50);
        (1..=3).for_each(|id| network.start(id));
        for _ in 0..12 {
            let (id, pause_ms) = (network.random.i32(1..=3), network.random.u64(..400));
            network.run_ms(pause_ms);
            network.kill(id);
            network.start(id);
        }
        network.heal();
        assert_eq!(network.member(1).image(), network.member(3).image());
    }
}

#[test]
fn two_emptied_nodes_do_not_found_a_second_cluster_beside_the_survivor() {
    let mut network = Network::formed(0);
    network.isolate(3);
    for id in [1, 2] {
        network.wipe(id);
        network.start(id);
    }
    network.run_ms(5000);
    assert!(network.host(1).stored.is_empty());
    network.cuts.clear();
    network.run_ms(10_000);
    for id in [1, 2] {
        assert!(!network.host(id).is_active && trouble(&network, id).contains("refill"));
    }
}

#[test]
fn each_node_in_turn_is_emptied_refilled_and_votes_in_place_of_its_old_self() {
    let mut network = Network::formed(0);
    network.ask(1, create("kept", 3, 3)).unwrap();
    for id in 1..=3 {
        let before = network.member(id).status().voters;
        network.wipe(id);
        network.heal();
        let status = network.member(id).status();
        let is_new = |seat: &&super::Seat| before.iter().all(|it| it.raft_id != seat.raft_id);
        let new: Vec<_> = status
            .voters
            .iter()
            .filter(is_new)
            .map(|it| it.node)
            .collect();
        assert_eq!((new, status.voters.len()), (vec![NodeId(id)], 3));
        assert!(status.learners.is_empty());
    }
    (1..=3).for_each(|id| network.kill(id));
    network.heal();
    assert!(network.member(2).image().topic("kept").is_some());
}

#[test]
fn new_nodes_that_disagree_on_the_voters_wait_and_say_so() {
    let mut network = Network::new(3, 0);
    network.host(3).voters = vec![1, 3];
    (1..=3).for_each(|id| network.start(id));
    network.run_ms(3000);
    assert!(trouble(&network, 1).contains("but nodes 1 and 3 on node 3"));
    assert!((1..=3).all(|id| network.host(id).stored.is_empty()));
}

#[test]
fn a_directory_of_another_cluster_is_refused_and_disturbs_nobody() {
    let (mut network, mut other) = (Network::formed(0), Network::formed(1));
    network.kill(3);
    network.host(3).take_directory_of(other.host(3));
    network.start(3);
    network.run_ms(1000);
    let expected = MemberError::WrongCluster(vec![NodeId(1), NodeId(2)]);
    assert_eq!(network.host(3).failure, Some(expected));
    assert!(network.ask(1, create("t", 1, 2)).is_ok());
}

#[test]
fn a_dead_node_is_fenced_at_once_even_if_it_was_the_controller() {
    for (seed, role) in (0..10).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        let mut network = Network::formed(seed);
        let roles = network.roles();
        network.kill(roles[role]);
        let took_ms = network.run_until(|it| it.status(roles[2], roles[role]) == Fenced);
        assert!(took_ms < 500, "seed {seed}: {took_ms} ms");
    }
}

#[test]
fn a_frozen_controller_is_fenced_without_a_fresh_session_and_fences_nobody_on_thawing() {
    for seed in 0..10 {
        let mut network = Network::formed(seed);
        let [frozen, other, _] = network.roles();
        network.host(frozen).is_frozen = true;
        let took_ms = network.run_until(|it| it.status(other, frozen) == Fenced);
        assert!(took_ms < 1900, "seed {seed}: {took_ms} ms");
        network.host(frozen).is_frozen = false;
        network.run_until(|it| it.status(other, frozen) == Active);
        assert_eq!(network.fenced, [frozen].into());
    }
}

#[test]
fn a_pause_of_the_whole_cluster_fences_nobody() {
    let mut network = Network::formed(0);
    (1..=3).for_each(|id| network.host(id).is_frozen = true);
    network.run_ms(10_000);
    network.heal();
    network.run_ms(3000);
    assert!(network.fenced.is_empty());
}

#[test]
fn a_node_cut_off_in_one_direction_stays_fenced_until_that_ends() {
    for is_deaf in [true, false] {
        let mut network = Network::formed(0);
        let [controller, node, _] = network.roles();
        let cut = if is_deaf {
            (controller, node)
        } else {
            (node, controller)
        };
        network.cuts.insert(cut);
        network.run_until(|it| it.status(controller, node) == Fenced);
        let version = network.member(controller).image().version();
        network.run_ms(5000);
        assert_eq!(network.member(controller).image().version(), version);
        network.cuts.clear();
        network.run_until(|it| it.status(controller, node) == Active);
    }
}

#[test]
fn syncs_that_take_seconds_cause_no_failover_and_prevent_no_election() {
    let mut network = Network::formed(0);
    let [controller, node, _] = network.roles();
    let term = network.member(node).status().term;
    network.sync_time = Duration::from_secs(2);
    for index in 0..4 {
        network
            .ask(node, create(&format!("t{index}"), 1, 1))
            .unwrap();
    }
    assert!(network.fenced.is_empty() && network.member(node).status().term == term);
    network.kill(controller);
    network.run_until(|it| it.status(node, controller) == Fenced);
}

#[test]
fn a_request_takes_effect_once_whenever_the_controller_dies() {
    for delay_ms in (0..100).step_by(10) {
        let mut network = Network::formed(delay_ms);
        let [controller, node, _] = network.roles();
        let ticket = network.submit(node, create("t", 1, 1));
        network.run_ms(delay_ms);
        network.kill(controller);
        let Ok(Outcome::TopicCreated { id, .. }) = network.verdict(ticket) else {
            panic!("after {delay_ms} ms: {:?}", network.answers);
        };
        assert_eq!(network.member(node).image().topic("t").unwrap().id, id);
    }
}

#[test]
fn a_cut_off_controller_promises_nothing_and_asks_its_successor() {
    let mut network = Network::formed(0);
    let [old, node, _] = network.roles();
    network.isolate(old);
    let stranded = network.submit(old, create("t", 1, 1));
    network.ask(node, create("t", 2, 1)).unwrap();
    assert!(!network.answers.contains_key(&stranded));
    network.heal();
    assert_eq!(
        network.verdict(stranded).unwrap_err().reason,
        Reason::TopicExists
    );
}

#[test]
fn with_no_majority_a_request_times_out_and_a_stop_does_not_wait() {
    let mut network = Network::formed(0);
    network.kill(1);
    network.kill(2);
    network.run_ms(3000);
    assert_eq!(
        trouble(&network, 3),
        "there is no controller; waiting for nodes 1 and 2"
    );
    assert_eq!(
        network.ask(3, create("t", 1, 1)).unwrap_err().reason,
        Reason::NotLeader
    );
    network.drive(3, Member::handle_stop);
    assert!(network.has_handed_over(3));
}

#[test]
fn a_stopping_controller_passes_its_place_on() {
    let mut network = Network::formed(0);
    let [old, node, _] = network.roles();
    network.drive(old, Member::handle_stop);
    assert!(network.run_until(|it| it.has_handed_over(old)) < 300);
    assert_eq!(network.status(old, old), Stopping);
    assert!(
        network
            .member(node)
            .controller()
            .is_some_and(|it| it.0 != old)
    );
}

#[test]
fn a_node_behind_the_compacted_log_catches_up_from_a_snapshot() {
    let mut network = Network::formed(0);
    let [controller, node, _] = network.roles();
    network.kill(node);
    network.ask(controller, create("a", 2, 1)).unwrap();
    network.drive(controller, |member, _| member.compact());
    network.ask(controller, create("b", 2, 1)).unwrap();
    network.heal();
    assert_eq!(network.member(node).image().topic_count(), 2);
}

/// Returns the topics' ids and the time it all took.
fn run_with_faults(seed: u64) -> (Vec<String>, Duration) {
    let mut network = Network::formed(seed);
    let start = network.now;
    (network.loss_percent, network.max_delay_ms) = (10, 200);
    let mut asked = Vec::new();
    let wiped_at = network.random.usize(..40);
    for round in 0..40 {
        let id = network.random.i32(1..=3);
        network.sync_time = Duration::from_millis(network.random.u64(..200));
        match network.random.u32(..10) {
            _ if round == wiped_at => network.wipe(id),
            0 => network.kill(id),
            1 => network.isolate(id),
            2 | 3 => network.cuts.clear(),
            4 => network.drive(id, |member, _| member.compact()),
            _ if network.host(id).member.is_none() => network.start(id),
            _ => {
                let name = format!("t{round}");
                asked.push((network.submit(id, create(&name, 1, 1)), name.clone()));
                asked.push((network.submit(id, Change::AllocateProducerIds), name));
            }
        }
        let pause_ms = network.random.u64(..800);
        network.run_ms(pause_ms);
    }
    network.heal();
    let (image, mut blocks) = (network.member(1).image(), BTreeSet::new());
    for (ticket, name) in asked {
        match network.answers.get(&ticket).map(|verdicts| &verdicts[0]) {
            Some(Ok(Outcome::ProducerIds { first, .. })) => assert!(blocks.insert(first.0)),
            Some(Ok(_)) => assert!(image.topic(&name).is_some(), "seed {seed}"),
            Some(Err(refusal)) => assert_ne!(refusal.reason, Reason::TopicExists, "seed {seed}"),
            None => {}
        }
    }
    let ids = image.topics().map(|topic| topic.id.to_string());
    (ids.collect(), network.now - start)
}

#[test]
fn under_random_faults_nodes_agree_and_no_request_is_lost_or_applied_twice() {
    for seed in 0..60 {
        println!("seed {seed}");
        run_with_faults(seed);
    }
}

#[test]
fn a_seed_replays() {
    assert_eq!(run_with_faults(7), run_with_faults(7));
}
