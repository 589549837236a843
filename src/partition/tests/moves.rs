//! A leader whose replicas change under it.

use super::*;
use crate::metadata::{Ailment, Move, Mover};

/// Node 2 is being added, and has been too slow to be waited for.
fn filling_node_two() -> Replicas {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.state.moving = Some(Box::new(Move {
        origin: vec![NodeId(0), NodeId(1)],
        target: replicas.state.nodes().collect(),
        mover: Mover::Operator,
        abandoned: Vec::new(),
        was_pinned: false,
    }));
    replicas.is_cut_off[2] = true;
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    replicas.decide(&[0, 1], None);
    replicas.is_cut_off[2] = false;
    replicas.exchange();
    replicas.wait(SECOND);
    replicas
}

#[test]
fn a_new_replica_is_paced_until_the_high_watermark_waits_for_it() {
    let mut replicas = filling_node_two();
    replicas.write(&[2]);
    replicas.is_cut_off[2] = true;
    replicas.produce(Acks::All);
    let (now, paced) = (Some(Urgency::Now), Some(Urgency::Paced));
    assert_eq!(replicas.urgencies[1..], [now, paced]);

    // It syncs the first batch while the second still waits for its turn.
    replicas.logs[2].progress = Progress::at(Offset(1));
    replicas.followers[1].handle_progress();
    let message = replicas.followers[1].poll_message(replicas.logs[2].view());
    let Some(ToLeader::Report(report)) = message else {
        panic!("{message:?} is no report");
    };
    (replicas.leader).handle_report(NodeId(2), &report, replicas.now);
    replicas.exchange();
    assert_eq!(replicas.proposed_isr(), Some(vec![0, 1, 2]));
    assert_eq!(replicas.urgencies[2], now);
    assert_eq!(replicas.leader.poll_paced_feed(NodeId(2)), None);
    assert!(replicas.leader.poll_feed(NodeId(2)).is_some());
}

#[test]
fn an_old_replica_that_has_fallen_behind_is_not_paced() {
    let mut replicas = filling_node_two();
    replicas.state.moving = None;
    replicas.decide(&[0, 1], None);
    replicas.produce(Acks::All);
    assert_eq!(replicas.urgencies[2], Some(Urgency::Now));
}

#[test]
fn a_removed_replica_holds_back_neither_producers_nor_tombstones() {
    let mut replicas = Replicas::in_sync(POLICY);
    replicas.produce(Acks::All);
    replicas.sync(&[0, 1]);
    assert_eq!(replicas.answers, []);
    replicas.state.replicas.pop();
    replicas.decide(&[0, 1], None);
    assert_eq!(replicas.answers, [(0, DONE)]);
    assert_eq!(replicas.leader.synced_everywhere(), Offset(1));
}

#[test]
fn a_damaged_replica_is_not_proposed_until_it_is_well() {
    let mut replicas = filling_node_two();
    replicas.state.ailing = vec![(NodeId(2), Ailment::Damaged)];
    replicas.decide(&[0, 1], None);
    replicas.sync(&[2]);
    assert_eq!(replicas.proposed_isr(), None);
    replicas.state.ailing.clear();
    replicas.decide(&[0, 1], None);
    assert_eq!(replicas.proposed_isr(), Some(vec![0, 1, 2]));
}
