//! Classic groups of dynamic members.

use bytes::Bytes;

use super::requests::*;
use super::*;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::messages::leave_group::LeaveGroupRequest;
use crate::protocol::messages::list_groups::ListGroupsRequest;
use crate::protocol::messages::sync_group::SyncGroupRequest;
use crate::protocol::{ErrorCode as Code, Str};

fn stable_pair() -> (Host, [Str; 2]) {
    let mut host = Host::new(2);
    let members = host.pair([join(""), join("")]);
    (host, members)
}

/// Lets `time` pass while one member keeps its session alive.
fn outlive(host: &mut Host, id: &Str, generation: i32, time: Duration) {
    for _ in 0..time.as_secs() {
        host.heartbeat(id, generation);
        host.pass(SECOND);
    }
}

#[test]
fn a_newcomer_makes_everyone_join_again_and_only_the_leader_sees_the_members() {
    let (mut host, [a, b]) = stable_pair();
    let newcomer = host.join(join(""));
    assert_eq!(host.heartbeat(&a, 2), Code::REBALANCE_IN_PROGRESS);
    let tickets = [host.join(join(&a)), host.join(join(&b)), newcomer];
    let replies = tickets.map(|ticket| host.joined(ticket));
    assert!((replies.iter()).all(|it| it.generation_id == 3 && it.leader == a));
    assert_eq!(replies.map(|it| it.members.len()), [3, 0, 0]);

    let follower = host.send(Request::Sync(sync(&b, 3, &[])), 5);
    assert!(host.is_waiting(follower));
    assert_eq!(host.state(), "classic CompletingRebalance");
    let own = host.sync(sync(&a, 3, &[(&b, "share".into())]));
    assert_eq!((own.error_code, own.assignment), (OK, Bytes::new()));
    assert_eq!(unpack!(Sync, host.reply(follower)).assignment, "share");
    assert_eq!(host.heartbeat(&b, 3), OK);
    assert_eq!(host.heartbeat(&b, 2), Code::ILLEGAL_GENERATION);
    assert_eq!(host.heartbeat(&"nobody".into(), 3), Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn from_version_4_a_member_first_gets_an_id_which_lapses_if_unused() {
    let mut host = Host::new(1);
    let [used, unused] = [(); 2].map(|()| unpack!(Join, host.ask(Request::Join(join("")), 4)));
    assert_eq!(used.error_code, Code::MEMBER_ID_REQUIRED);
    assert!(used.member_id.starts_with("client-"));

    let ticket = host.send(Request::Join(join(&used.member_id)), 4);
    assert!(host.is_waiting(ticket));
    host.pass(SESSION);
    assert_eq!(host.joined(ticket).members.len(), 1);
    let late = host.join_now(join(&unused.member_id));
    assert_eq!(late.error_code, Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn an_id_that_is_never_used_leaves_nothing_behind() {
    let mut host = Host::new(1);
    host.ask(Request::Join(join("")), 9);
    host.pass(SESSION);
    host.assert_blank();
}

#[test]
fn a_new_group_waits_for_as_long_as_members_keep_coming_but_not_for_ever() {
    let mut host = Host::new(1);
    host.configure(|settings| settings.initial_rebalance_delay = 3 * SECOND);
    let first = host.join(join(""));
    for _ in 1..30 {
        host.pass(2 * SECOND);
        host.join(join(""));
    }
    assert!(host.is_waiting(first));
    host.pass(2 * SECOND);
    let reply = host.joined(first);
    assert_eq!((reply.generation_id, reply.members.len()), (1, 30));
}

#[test]
fn the_protocol_is_the_favourite_among_those_that_all_support() {
    let mut host = Host::new(1);
    host.configure(|settings| settings.initial_rebalance_delay = SECOND);
    let worker = |names: &[&'static str]| JoinGroupRequest {
        protocol_type: "connect".into(),
        protocols: names.iter().map(|&it| protocol(it, it.into())).collect(),
        ..join("")
    };
    let leader = host.join(worker(&["z", "b", "a"]));
    host.join(worker(&["z", "a", "a", "b"]));
    host.join(worker(&["a", "b"]));
    for misfit in [worker(&["z"]), worker(&[]), join("")] {
        let code = host.join_now(misfit).error_code;
        assert_eq!(code, Code::INCONSISTENT_GROUP_PROTOCOL);
    }
    host.pass(SECOND);
    let reply = host.joined(leader);
    assert_eq!(reply.protocol_name.unwrap(), "a");
    assert!(reply.members.iter().all(|member| member.metadata == "a"));

    let confused = SyncGroupRequest {
        protocol_name: Some("b".into()),
        ..sync(&reply.member_id, 1, &[])
    };
    let code = host.sync(confused).error_code;
    assert_eq!(code, Code::INCONSISTENT_GROUP_PROTOCOL);
}

#[test]
fn joining_again_rebalances_only_for_the_leader_or_for_new_metadata() {
    let (mut host, [_, b]) = stable_pair();
    assert_eq!(host.join_now(join(&b)).generation_id, 2);
    assert_eq!(host.state(), "classic Stable");
    host.join(JoinGroupRequest {
        protocols: vec![protocol("range", subscription(&[TOPIC], &[1]))],
        ..join(&b)
    });
    assert_eq!(host.state(), "classic PreparingRebalance");

    let (mut host, [a, _]) = stable_pair();
    let abandoned = host.join(join(&a));
    assert_eq!(host.state(), "classic PreparingRebalance");
    host.join(join(&a));
    assert_eq!(
        host.joined(abandoned).error_code,
        Code::REBALANCE_IN_PROGRESS
    );
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let (mut host, [a, b]) = stable_pair();
    outlive(&mut host, &b, 2, SESSION - SECOND);
    assert_eq!(host.heartbeat(&b, 2), OK);
    host.pass(SECOND);
    assert_eq!(host.heartbeat(&a, 2), Code::UNKNOWN_MEMBER_ID);
    assert_eq!(host.join_now(join(&b)).leader, b);
}

#[test]
fn a_member_that_beats_but_does_not_join_is_removed_while_the_others_wait_beyond_their_sessions() {
    let (mut host, [a, b]) = stable_pair();
    let waiting = host.join(join(&a));
    outlive(&mut host, &b, 2, REBALANCE - SECOND);
    assert!(host.is_waiting(waiting));
    host.pass(SECOND);
    assert_eq!(host.joined(waiting).members.len(), 1);
    assert_eq!(host.heartbeat(&b, 2), Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_leader_that_beats_but_never_assigns_is_removed() {
    let (mut host, [a, b]) = stable_pair();
    host.join(join(&a));
    host.join_now(join(&b));
    let waiting = host.send(Request::Sync(sync(&b, 3, &[])), 5);
    outlive(&mut host, &a, 3, REBALANCE);
    let code = unpack!(Sync, host.reply(waiting)).error_code;
    assert_eq!(code, Code::REBALANCE_IN_PROGRESS);
    assert_eq!(host.join_now(join(&b)).leader, b);
}

#[test]
fn a_group_that_everyone_has_left_goes_away() {
    let (mut host, [a, b]) = stable_pair();
    assert_eq!(host.delete_group(), Code::NON_EMPTY_GROUP);
    let old_style = Request::Leave(LeaveGroupRequest {
        group_id: GROUP.into(),
        member_id: a,
        ..Default::default()
    });
    let codes = [(); 2].map(|()| unpack!(Leave, host.ask(old_style.clone(), 0)).error_code);
    assert_eq!(codes, [OK, Code::UNKNOWN_MEMBER_ID]);
    assert_eq!(host.leave(&[(&b, None)]), [OK]);
    assert_eq!(host.state(), "classic Empty");

    host.pass(host.settings.offsets_retention_check_interval);
    host.assert_blank();
    assert_eq!(host.delete_group(), Code::GROUP_ID_NOT_FOUND);
    let dead = host.describe();
    assert_eq!((dead.error_code, &*dead.group_state), (OK, "Dead"));
    let newer = unpack!(Describe, host.ask(Request::Describe(GROUP.into()), 6));
    assert_eq!(newer.error_code, Code::GROUP_ID_NOT_FOUND);
}

#[test]
fn a_stable_group_outlives_its_coordinator_with_fresh_sessions() {
    let (mut host, [a, b]) = stable_pair();
    let before = host.describe();
    assert_eq!(before.protocol_data, "range");
    assert_eq!(before.members[0].client_host, "/127.0.0.1");
    host.stop();
    host.pass(3 * SESSION);
    host.fail_over();
    host.pass(SESSION - SECOND);
    assert_eq!(host.describe(), before);
    assert_eq!(host.heartbeat(&a, 2), OK);
    host.pass(SECOND);
    assert_eq!(host.heartbeat(&b, 2), Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_generation_that_was_announced_is_not_used_again_after_a_failover() {
    let (mut host, [a, b]) = stable_pair();
    host.join(join(&a));
    assert_eq!(host.join_now(join(&b)).generation_id, 3);
    host.fail_over();
    let late = host.sync(sync(&a, 3, &[(&a, assignment(&[0, 1]))]));
    assert_eq!(late.error_code, Code::REBALANCE_IN_PROGRESS);
    host.join(join(&a));
    assert_eq!(host.join_now(join(&b)).generation_id, 4);
}

#[test]
fn while_loading_members_are_kept_calm_and_everyone_else_is_told_to_wait() {
    let (mut host, [a, _]) = stable_pair();
    host.stop();
    let loading = Code::COORDINATOR_LOAD_IN_PROGRESS;
    assert_eq!(host.heartbeat(&a, 2), OK);
    let code = host.sync(sync(&a, 2, &[])).error_code;
    assert_eq!(code, Code::REBALANCE_IN_PROGRESS);
    assert_eq!(host.join_now(join(&a)).error_code, loading);
    assert_eq!(host.commit(commit(TOPIC, 0, 1)), loading);
    assert_eq!(host.fetch(fetch_all()).error_code, loading);
}

#[test]
fn groups_are_listed_by_state_and_type_in_any_case() {
    let (mut host, _) = stable_pair();
    let (mut modern, mut idle) = (first_beat("a"), commit(TOPIC, 0, 1));
    (modern.group_id, idle.group_id) = ("modern".into(), "idle".into());
    host.beat(modern);
    host.commit(idle);
    let mut list = |states: &[&'static str], types: &[&'static str]| {
        let request = Request::List(ListGroupsRequest {
            states_filter: states.iter().map(|&it| it.into()).collect(),
            types_filter: types.iter().map(|&it| it.into()).collect(),
        });
        let groups = unpack!(List, host.ask(request, 5)).groups;
        groups.into_iter().map(|it| it.group_id).collect::<Vec<_>>()
    };
    assert_eq!(list(&[], &[]), [GROUP, "idle", "modern"]);
    assert_eq!(list(&["STABLE"], &[]), [GROUP, "modern"]);
    assert_eq!(list(&["stable", "Empty"], &["Classic"]), [GROUP, "idle"]);
    assert!(list(&[], &["share"]).is_empty());
}
