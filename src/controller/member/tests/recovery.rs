//! A survivor's log becomes the start of a new group.

use super::network::Network;
use crate::controller::decide::tests::{create, delete};
use crate::controller::group::committed_image;
use crate::controller::{Change, MemberError, Outcome, Remains};
use crate::metadata::Duty;
use crate::protocol::NodeId;

fn rebuild(network: &mut Network, id: i32) {
    let host = network.host(id);
    let remains = Remains::read(host.stored.clone(), NodeId(id), host.directory_id).unwrap();
    host.stored = remains.rebuild(7).unwrap();
    network.forget_history();
}

fn producer_ids(network: &mut Network, asker: i32) -> i64 {
    match network.ask(asker, Change::AllocateProducerIds) {
        Ok(Outcome::ProducerIds { first, .. }) => first.0,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_survivor_with_a_longer_log_takes_the_new_metadata_and_no_number_is_used_twice() {
    let mut network = Network::new(5, 0);
    network.heal();
    network.ask(1, create("kept", 5, 5)).unwrap();
    network.ask(1, create("revived", 1, 5)).unwrap();
    network.run_ms(500);
    network.kill(1);
    network.ask(2, create("forgotten", 1, 1)).unwrap();
    network.ask(2, delete("revived")).unwrap();
    let given = producer_ids(&mut network, 2);
    let lost = network.member(2).image();
    network.kill(2);
    (3..=5).for_each(|id| drop(network.discard(id)));

    rebuild(&mut network, 1);
    network.start(1);
    network.run_until(|it| it.peek(1).is_active);
    let image = network.member(1).image();
    let [before, after] = [&lost, &image].map(|it| it.topic("kept").unwrap().partitions.iter());
    for (before, after) in before.zip(after) {
        assert_eq!(after.leader, Some(NodeId(1)));
        assert!(after.leader_epoch > before.leader_epoch);
    }
    assert!(producer_ids(&mut network, 1) > given);

    network.heal();
    let image = network.member(2).image();
    assert!(image.topic("kept").is_some() && image.topic("forgotten").is_none());
    // Node 2 has removed its files, and must not lead with an empty log.
    let revived = image.topic("revived").unwrap().partition(0).unwrap();
    assert!(revived.incomplete.contains(&NodeId(2)) && !revived.eligible.contains(&NodeId(2)));
    assert_eq!(network.voters(), [1]);
}

#[test]
fn a_survivor_that_restarts_before_it_is_active_still_gives_up_what_it_has_dropped() {
    let mut network = Network::formed(0);
    network.ask(1, create("kept", 1, 3)).unwrap();
    network.ask(1, create("revived", 1, 3)).unwrap();
    network.run_ms(500);
    let before = network.host(1).stored.clone();
    network.ask(2, delete("revived")).unwrap();
    (1..=2).for_each(|id| network.kill(id));
    network.discard(3);
    network.host(1).stored = before;
    rebuild(&mut network, 1);

    let void = committed_image(network.host(2).stored.clone()).unwrap();
    (1..=2).for_each(|id| network.start(id));
    network.run_until(|it| it.peek(2).stored[0].recoveries() == Some(1));
    assert!(!network.member(2).is_registered());
    network.kill(2);
    network.host(2).void_image = Some(void);
    network.heal();

    let image = network.member(2).image();
    let [kept, revived] = ["kept", "revived"].map(|it| &image.topic(it).unwrap().partitions[0]);
    assert!(kept.eligible.contains(&NodeId(2)) && !revived.eligible.contains(&NodeId(2)));
    assert_eq!(revived.incomplete, [NodeId(2)]);
}

#[test]
fn old_voters_that_run_after_all_stop_and_then_rejoin_without_disturbing_the_new_group() {
    let mut network = Network::formed(0);
    network.kill(3);
    network.run_ms(2000);
    rebuild(&mut network, 3);
    network.start(3);
    let term = network.member(3).status().term;
    for id in [1, 2] {
        network.run_until(|it| it.peek(id).failure.is_some());
        let failure = network.host(id).failure.take();
        assert_eq!(failure, Some(MemberError::Rebuilt(NodeId(3))));
    }
    (1..=2).for_each(|id| network.kill(id));
    network.heal();
    network.run_until(|it| it.voters() == [1, 2, 3]);
    assert_eq!(network.member(1).status().term, term);
}

#[test]
fn a_voter_that_dies_as_it_is_demoted_still_counts_so_that_the_other_can_be_rebuilt() {
    let mut network = Network::new(2, 0);
    network.heal();
    let survivor = network.controller();
    let (node, duty, force) = (NodeId(3 - survivor), Duty::Leaving, false);
    let leaving = Change::SetDuty { node, duty, force };
    network.ask(survivor, leaving).unwrap();
    network.discard(node.0);
    let version = network.member(survivor).image().version();
    network.run_ms(500);
    assert_eq!(network.voters(), [1, 2]);

    let host = network.host(survivor);
    let remains = Remains::read(host.stored.clone(), NodeId(survivor), host.directory_id).unwrap();
    assert_eq!(
        remains.image.version(),
        version + 1,
        "the demotion is stored"
    );
    assert_eq!(remains.voters, [NodeId(1), NodeId(2)]);
}
