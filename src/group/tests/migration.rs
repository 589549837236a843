//! Groups that change their protocol.

use super::requests::*;
use super::*;
use crate::protocol::ErrorCode as Code;
use crate::protocol::messages::join_group::JoinGroupRequest;

#[test]
fn an_empty_group_takes_either_protocol_and_keeps_its_offsets() {
    let mut host = Host::new(1);
    host.commit(commit(TOPIC, 0, 7));
    host.beat(first_beat("a"));
    assert_eq!(host.describe().group_state, "Dead");
    host.beat(beat("a", -1));
    let id = host.join_now(join("")).member_id;
    host.fail_over();
    assert_eq!(
        host.describe_consumers().error_code,
        Code::GROUP_ID_NOT_FOUND
    );
    host.leave(&[(&id, None)]);
    host.beat(first_beat("b"));
    host.fail_over();
    assert_eq!(host.state(), "consumer Stable");
    assert_eq!(host.offsets(), ["orders/0=7"]);
}

#[test]
fn a_cooperative_classic_member_hands_partitions_to_a_kip_848_one_and_gets_them_back() {
    let mut host = Host::new(4);
    let old = host.join_now(join("")).member_id;
    host.sync(sync(&old, 1, &[(&old, assignment(&[0, 1, 2, 3]))]));
    let rejoin = |host: &mut Host, owned| {
        let reply = host.join_now(JoinGroupRequest {
            protocols: vec![protocol("sticky", subscription(&[TOPIC], owned))],
            ..join(&old)
        });
        assert_ne!(reply.leader, old);
        let generation = reply.generation_id;
        (
            generation,
            host.sync(sync(&old, generation, &[])).assignment,
        )
    };

    assert_eq!(told(&host.beat(first_beat("new"))), [0; 0]);
    host.fail_over();
    assert_eq!(host.commit(member_commit(&old, 1, TOPIC)), OK);
    assert_eq!(host.heartbeat(&old, 1), Code::REBALANCE_IN_PROGRESS);
    assert_eq!(rejoin(&mut host, &[0, 1, 2, 3]), (1, assignment(&[0, 1])));
    assert_eq!(host.beat(beat("new", 3)).assignment, None);
    assert_eq!(rejoin(&mut host, &[0, 1]), (3, assignment(&[0, 1])));
    assert_eq!(told(&host.beat(beat("new", 3))), [2, 3]);
    assert_eq!(host.heartbeat(&old, 3), OK);
    let members = host.describe_consumers().members;
    assert_eq!([members[0].member_type, members[1].member_type], [0, 1]);

    host.beat(beat("new", -1));
    assert_eq!(host.heartbeat(&old, 3), Code::REBALANCE_IN_PROGRESS);
    assert_eq!(rejoin(&mut host, &[0, 1]), (4, assignment(&[0, 1, 2, 3])));
}

#[test]
fn an_upgrade_answers_the_joins_that_wait_and_is_undone_if_only_part_of_it_was_stored() {
    let mut host = Host::new(2);
    let [a, _] = host.pair([join(""), join("")]);
    let waiting = host.join(join(&a));
    let before = host.log.len();
    host.beat(first_beat("new"));
    assert_eq!(host.joined(waiting).error_code, Code::REBALANCE_IN_PROGRESS);

    host.log.truncate(before + 4);
    host.fail_over();
    assert_eq!(host.state(), "classic Stable");
    host.pass(DAY);
    host.assert_blank();
}

#[test]
fn only_plain_consumers_can_share_a_group_with_kip_848_members() {
    let worker = JoinGroupRequest {
        protocol_type: "connect".into(),
        ..join("")
    };
    let mut host = Host::new(1);
    host.join_now(worker.clone());
    assert_eq!(
        host.beat(first_beat("a")).error_code,
        Code::GROUP_ID_NOT_FOUND
    );

    let mut host = Host::new(1);
    let id = host.join_now(join("")).member_id;
    let with_user_data = &b"\0\0\0\0\0\0\0\0\0\x05tasks"[..];
    host.sync(sync(&id, 1, &[(&id, with_user_data.into())]));
    assert_eq!(
        host.beat(first_beat("a")).error_code,
        Code::GROUP_ID_NOT_FOUND
    );
    assert_eq!(host.state(), "classic Stable");

    let mut host = Host::new(1);
    host.beat(first_beat("a"));
    let code = host.join_now(worker).error_code;
    assert_eq!(code, Code::INCONSISTENT_GROUP_PROTOCOL);
}
