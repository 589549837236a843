//! Members with an instance id, under both protocols.

use super::requests::*;
use super::*;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::{ErrorCode as Code, Str};

fn static_pair() -> (Host, [Str; 2]) {
    let mut host = Host::new(2);
    let members = host.pair([static_join("a", ""), static_join("b", "")]);
    (host, members)
}

#[test]
fn a_restarted_instance_gets_its_assignment_back_and_fences_its_past_for_good() {
    let (mut host, [a, old]) = static_pair();
    let new = host.join_now(static_join("b", "")).member_id;
    assert_eq!(host.sync(sync(&new, 2, &[])).assignment, assignment(&[1]));
    host.fail_over();
    assert_eq!([&a, &new].map(|id| host.heartbeat(id, 2)), [OK; 2]);
    let code = host.join_now(static_join("b", &old)).error_code;
    assert_eq!(code, Code::FENCED_INSTANCE_ID);
}

#[test]
fn a_restarted_leader_is_kept_from_assigning() {
    let (mut host, _) = static_pair();
    let new = host.join_now(static_join("a", ""));
    assert!(new.skip_assignment && new.leader == new.member_id && new.members.len() == 2);
    let older = unpack!(Join, host.ask(Request::Join(static_join("a", "")), 5));
    assert!(older.leader != older.member_id && older.members.is_empty());
    assert_eq!(host.state(), "classic Stable");
}

#[test]
fn an_instance_that_restarts_with_other_topics_causes_a_rebalance() {
    let (mut host, [a, _]) = static_pair();
    let waiting = host.join(JoinGroupRequest {
        protocols: vec![protocol("range", subscription(&["other"], &[]))],
        ..static_join("b", "")
    });
    assert_eq!(host.heartbeat(&a, 2), Code::REBALANCE_IN_PROGRESS);
    host.join(static_join("b", ""));
    assert_eq!(host.joined(waiting).error_code, Code::FENCED_INSTANCE_ID);
}

#[test]
fn an_instance_that_misses_a_rebalance_stays_a_member_but_does_not_lead() {
    let mut host = Host::new(2);
    let patient = JoinGroupRequest {
        session_timeout_ms: 600_000,
        ..static_join("a", "")
    };
    let [_, b] = host.pair([patient, join("")]);
    host.leave(&[(&b, None)]);
    host.pass(2 * REBALANCE);
    let newcomer = host.join(join(""));
    host.pass(REBALANCE);
    let reply = host.joined(newcomer);
    assert_eq!((reply.members.len(), reply.leader), (2, reply.member_id));
}

#[test]
fn an_operator_removes_several_instances_at_once() {
    let (mut host, [a, _]) = static_pair();
    let leaving = [("wrong", "a"), ("", "c"), (&a, "a"), ("", "b")];
    assert_eq!(
        host.leave(&leaving.map(|(id, instance)| (id, Some(instance)))),
        [Code::FENCED_INSTANCE_ID, Code::UNKNOWN_MEMBER_ID, OK, OK]
    );
    assert_eq!(host.state(), "classic Empty");
}

fn as_instance(beat: Beat) -> Beat {
    let instance_id = Some("instance".into());
    Beat {
        instance_id,
        ..beat
    }
}

#[test]
fn a_kip_848_instance_is_replaced_only_once_it_has_left_and_then_with_no_new_epoch() {
    let mut host = Host::new(2);
    let epoch = host.beat(as_instance(first_beat("old"))).member_epoch;
    let early = host.beat(as_instance(first_beat("new")));
    assert_eq!(early.error_code, Code::UNRELEASED_INSTANCE_ID);
    assert_eq!(host.beat(as_instance(beat("old", -2))).member_epoch, -2);

    host.fail_over();
    let new = host.beat(as_instance(first_beat("new")));
    assert_eq!((new.member_epoch, told(&new)), (epoch, vec![0, 1]));
    let stale = host.beat(as_instance(beat("old", epoch)));
    assert_eq!(stale.error_code, Code::FENCED_INSTANCE_ID);
}

#[test]
fn a_paused_instance_keeps_its_partitions_until_its_session_ends() {
    let mut host = Host::new(2);
    host.beat(as_instance(first_beat("paused")));
    host.beat(as_instance(beat("paused", -2)));
    host.pass(host.settings.consumer_session_timeout - SECOND);
    let other = host.beat(first_beat("other"));
    assert_eq!(told(&other), [0; 0]);
    host.pass(SECOND);
    assert_eq!(told(&host.beat(beat("other", other.member_epoch))), [0, 1]);
}
