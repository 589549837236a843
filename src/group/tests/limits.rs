//! Bad input, and what happens at each limit.

use super::requests::*;
use super::*;
use crate::group::limits::*;
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest as Beat;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::{ErrorCode as Code, Str};

const RETRY: Code = Code::COORDINATOR_NOT_AVAILABLE;

fn too_long() -> Str {
    "x".repeat(MAX_ID_BYTES + 1).into()
}

fn with_metadata(id: &str, bytes: usize) -> JoinGroupRequest {
    JoinGroupRequest {
        protocols: vec![protocol("range", vec![0; bytes].into())],
        ..join(id)
    }
}

#[test]
fn a_bad_join_gets_kafkas_code_and_creates_nothing() {
    type Spoil = fn(&mut JoinGroupRequest);
    let cases: [(Spoil, Code); 10] = [
        (|it| it.group_id = "".into(), Code::INVALID_GROUP_ID),
        (|it| it.group_id = too_long(), Code::INVALID_GROUP_ID),
        (
            |it| it.session_timeout_ms = 5999,
            Code::INVALID_SESSION_TIMEOUT,
        ),
        (
            |it| it.session_timeout_ms = 1_800_001,
            Code::INVALID_SESSION_TIMEOUT,
        ),
        (
            |it| it.session_timeout_ms = i32::MIN,
            Code::INVALID_SESSION_TIMEOUT,
        ),
        (
            |it| it.protocol_type = "".into(),
            Code::INCONSISTENT_GROUP_PROTOCOL,
        ),
        (|it| it.member_id = "nobody".into(), Code::UNKNOWN_MEMBER_ID),
        (
            |it| it.group_instance_id = Some(too_long()),
            Code::INVALID_REQUEST,
        ),
        (
            |it| it.protocols.resize(MAX_PROTOCOLS + 1, Default::default()),
            Code::INVALID_REQUEST,
        ),
        (
            |it| *it = with_metadata("", MAX_CLASSIC_METADATA_BYTES),
            Code::GROUP_MAX_SIZE_REACHED,
        ),
    ];
    let mut host = Host::new(1);
    for (spoil, code) in cases {
        let mut request = join("");
        spoil(&mut request);
        assert_eq!(host.join_now(request).error_code, code);
    }
    host.assert_blank();
}

#[test]
fn a_bad_heartbeat_is_told_why_and_creates_nothing() {
    let cases: [fn(&mut Beat); 10] = [
        |it| it.group_id = "".into(),
        |it| it.member_id = too_long(),
        |it| it.instance_id = Some("".into()),
        |it| it.member_epoch = -2,
        |it| it.member_epoch = -3,
        |it| it.rebalance_timeout_ms = -1,
        |it| it.topic_partitions = None,
        |it| it.subscribed_topic_names = None,
        |it| it.subscribed_topic_names = Some(vec![too_long()]),
        |it| it.subscribed_topic_names = Some(vec!["t".into(); MAX_SUBSCRIBED_TOPICS + 1]),
    ];
    let mut host = Host::new(1);
    for spoil in cases {
        let mut request = first_beat("a");
        spoil(&mut request);
        let reply = host.beat(request);
        assert_eq!(reply.error_code, Code::INVALID_REQUEST);
        assert!(reply.error_message.is_some());
    }
    host.assert_blank();
}

#[test]
fn a_full_group_takes_no_newcomer_but_its_members_can_join_again() {
    let mut host = Host::new(2);
    host.configure(|it| (it.max_classic_members, it.max_consumer_members) = (2, 2));
    let [_, b] = host.pair([join(""), join("")]);
    assert_eq!(
        host.join_now(join("")).error_code,
        Code::GROUP_MAX_SIZE_REACHED
    );
    assert_eq!(host.join_now(join(&b)).error_code, OK);
    let code = host.beat(first_beat("c")).error_code;
    assert_eq!(code, Code::GROUP_MAX_SIZE_REACHED);
    assert_eq!(host.state(), "classic Stable");

    host.configure(|it| it.max_consumer_members = 3);
    let codes = ["c", "d", "c"].map(|id| host.beat(first_beat(id)).error_code);
    assert_eq!(codes, [OK, Code::GROUP_MAX_SIZE_REACHED, OK]);
}

#[test]
fn a_group_hands_out_only_so_many_ids_and_keeps_only_so_many_patterns() {
    let mut host = Host::new(1);
    let request = Request::Join(join(""));
    let codes = (0..).map(|_| unpack!(Join, host.ask(request.clone(), 9)).error_code);
    let granted = codes.take_while(|&code| code != RETRY);
    assert_eq!(granted.take(2 * MAX_RESERVED_IDS).count(), MAX_RESERVED_IDS);

    for number in 0..=MAX_PATTERNS {
        let reply = host.beat(Beat {
            subscribed_topic_regex: Some(number.to_string().into()),
            ..first_beat(&number.to_string())
        });
        assert_eq!(reply.error_code.is_error(), number == MAX_PATTERNS);
    }
}

#[test]
fn the_largest_classic_group_fits_in_one_write_and_a_larger_assignment_is_refused() {
    let mut host = Host::new(1);
    let bytes = MAX_CLASSIC_METADATA_BYTES - 200;
    let id = host.join_now(with_metadata("", bytes)).member_id;
    let share = |bytes| [(&id, vec![0; bytes].into())];
    let refused = host.sync(sync(&id, 1, &share(MAX_CLASSIC_ASSIGNMENT_BYTES + 1)));
    assert_eq!(refused.error_code, Code::UNKNOWN_SERVER_ERROR);
    host.join_now(with_metadata(&id, bytes));
    host.sync(sync(&id, 2, &share(MAX_CLASSIC_ASSIGNMENT_BYTES)));
    assert_eq!(host.state(), "classic Stable");
    assert!(host.coordinator.memory_bytes() > bytes + MAX_CLASSIC_ASSIGNMENT_BYTES);
}

#[test]
fn a_commit_too_large_for_one_write_is_refused_but_a_large_deletion_takes_several() {
    let mut host = Host::new(9000);
    let group_id = Str::from("g".repeat(MAX_ID_BYTES));
    let of = |indexes: std::ops::Range<i32>| {
        let mut request = commit(TOPIC, 0, 1);
        let partitions = indexes.flat_map(|it| commit(TOPIC, it, 1).topics.remove(0).partitions);
        request.topics[0].partitions = partitions.collect();
        request.group_id = group_id.clone();
        request
    };
    assert_eq!(host.commit(of(0..9000)), Code::INVALID_COMMIT_OFFSET_SIZE);
    assert_eq!(
        [of(0..4500), of(4500..9000)].map(|it| host.commit(it)),
        [OK; 2]
    );
    host.delete_topic(TOPIC);
    host.assert_blank();
}

#[test]
fn a_crowded_coordinator_serves_what_it_has_and_takes_on_no_more() {
    let mut host = Host::new(2);
    let [a, _] = host.pair([join(""), static_join("b", "")]);
    host.commit(member_commit(&a, 2, TOPIC));
    host.coordinator.set_crowded(true);
    let mut elsewhere = member_commit(&a, 2, TOPIC);
    elsewhere.topics[0].partitions[0].partition_index = 1;
    assert_eq!(host.commit(elsewhere.clone()), RETRY);
    assert_eq!(host.join_now(join("")).error_code, RETRY);
    assert_eq!(host.join_now(with_metadata(&a, 1 << 20)).error_code, RETRY);
    assert_eq!(host.beat(first_beat("c")).error_code, RETRY);
    assert_eq!(host.commit(member_commit(&a, 2, TOPIC)), OK);
    assert_eq!(host.join_now(static_join("b", "")).error_code, OK);

    host.coordinator.set_crowded(false);
    assert_eq!(host.commit(elsewhere), OK);
}

#[test]
fn members_that_share_a_subscription_are_charged_what_it_takes_to_replay_them() {
    let mut host = Host::new(1);
    let names: Vec<Str> = (0..100).map(|it| format!("{it:0200}").into()).collect();
    for number in 0..20 {
        host.beat(Beat {
            subscribed_topic_names: Some(names.clone()),
            ..first_beat(&number.to_string())
        });
    }
    let charged = host.coordinator.memory_bytes();
    host.stop();
    for Entry { key, value } in &host.log {
        host.coordinator
            .replay(key, value.as_deref(), None)
            .unwrap();
    }
    assert!(host.coordinator.memory_bytes() <= charged);
}

#[test]
fn the_reply_to_a_join_keeps_nothing_of_its_frame_alive() {
    let mut host = Host::new(1);
    let mut request = join("nobody");
    let reply = host.join_now(request.clone());
    assert_eq!(reply.error_code, Code::UNKNOWN_MEMBER_ID);
    assert_ne!(reply.member_id.as_ptr(), request.member_id.as_ptr());

    host.beat(first_beat("a"));
    request.protocols[0].name = Str::copy_from("range");
    let name = host.join_now(request.clone()).protocol_name.unwrap();
    assert_ne!(name.as_ptr(), request.protocols[0].name.as_ptr());
}
