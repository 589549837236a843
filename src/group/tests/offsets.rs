//! Committing, fetching, deleting and expiring offsets.

use super::requests::*;
use super::*;
use crate::protocol::messages::join_group::JoinGroupRequest;
use crate::protocol::messages::offset_commit::OffsetCommitRequest;
use crate::protocol::messages::offset_delete::*;
use crate::protocol::messages::offset_fetch::*;
use crate::protocol::{ErrorCode as Code, LeaderEpoch, Offset, Str};

const NOTHING: [&str; 0] = [];

fn fetch_of(partitions: &[i32]) -> OffsetFetchRequestGroup {
    OffsetFetchRequestGroup {
        topics: Some(vec![OffsetFetchRequestTopic {
            name: TOPIC.into(),
            partition_indexes: partitions.to_vec(),
        }]),
        ..fetch_all()
    }
}

fn with_metadata(bytes: usize) -> OffsetCommitRequest {
    let mut request = commit(TOPIC, 0, 7);
    request.topics[0].partitions[0].committed_metadata = Some("m".repeat(bytes).into());
    request
}

/// The error of the request, or else of its one partition.
fn delete(host: &mut Host, topic: &'static str) -> Code {
    let request = Request::DeleteOffsets(OffsetDeleteRequest {
        group_id: GROUP.into(),
        topics: vec![OffsetDeleteRequestTopic {
            name: topic.into(),
            partitions: vec![OffsetDeleteRequestPartition { partition_index: 0 }],
        }],
    });
    let reply = unpack!(DeleteOffsets, host.ask(request, 0));
    (reply.topics.first()).map_or(reply.error_code, |it| it.partitions[0].error_code)
}

/// Has offsets for `TOPIC` and for `unread`, and looks for expired ones daily.
fn two_topics() -> Host {
    let mut host = Host::new(1);
    host.configure(|settings| {
        settings.offsets_retention_check_interval = DAY;
        settings.max_session_timeout = 24 * DAY;
        settings.consumer_session_timeout = 24 * DAY;
    });
    host.grow("unread", 1);
    host.commit(commit(TOPIC, 0, 1));
    host.commit(commit("unread", 0, 2));
    host
}

fn patient_member(host: &mut Host, protocol_type: &'static str) -> Str {
    let joined = host.join_now(JoinGroupRequest {
        session_timeout_ms: (24 * DAY).as_millis() as i32,
        protocol_type: protocol_type.into(),
        ..join("")
    });
    host.sync(sync(&joined.member_id, 1, &[]));
    joined.member_id
}

#[test]
fn a_commit_comes_back_whole_after_a_failover_and_a_missing_one_is_no_error() {
    let mut host = Host::new(2);
    let mut request = with_metadata(4096);
    request.topics[0].partitions[0].committed_leader_epoch = LeaderEpoch(3);
    assert_eq!(host.commit(request), OK);
    host.fail_over();
    let fetched = host.fetch(fetch_of(&[0, 1, 0])).topics.remove(0).partitions;
    let fetched = fetched.into_iter().map(|it| {
        assert_eq!(it.error_code, OK);
        let metadata = it.metadata.unwrap();
        (
            it.committed_offset,
            it.committed_leader_epoch,
            metadata.len(),
        )
    });
    assert_eq!(
        Vec::from_iter(fetched),
        [
            (Offset(7), LeaderEpoch(3), 4096),
            (Offset::NONE, LeaderEpoch::NONE, 0)
        ]
    );
}

#[test]
fn a_refused_commit_creates_no_group() {
    let mut host = Host::new(1);
    assert_eq!(
        host.commit(with_metadata(4097)),
        Code::OFFSET_METADATA_TOO_LARGE
    );
    for (topic, partition) in [(TOPIC, 1), (TOPIC, -1), ("missing", 0)] {
        let code = host.commit(commit(topic, partition, 1));
        assert_eq!(code, Code::UNKNOWN_TOPIC_OR_PARTITION);
    }
    let stranger = member_commit("a", 1, TOPIC);
    let older = unpack!(Commit, host.ask(Request::Commit(stranger.clone()), 8));
    assert_eq!(
        older.topics[0].partitions[0].error_code,
        Code::ILLEGAL_GENERATION
    );
    assert_eq!(host.commit(stranger), Code::GROUP_ID_NOT_FOUND);
    host.assert_blank();
}

#[test]
fn a_classic_member_commits_in_its_generation_until_the_next_begins() {
    let mut host = Host::new(2);
    let [a, b] = host.pair([join(""), join("")]);
    assert_eq!(host.commit(commit(TOPIC, 0, 1)), Code::UNKNOWN_MEMBER_ID);
    assert_eq!(
        host.commit(member_commit(&b, 1, TOPIC)),
        Code::ILLEGAL_GENERATION
    );
    host.join(join(&a));
    assert_eq!(host.commit(member_commit(&b, 2, TOPIC)), OK);
    host.join(join(&b));
    assert_eq!(
        host.commit(member_commit(&b, 3, TOPIC)),
        Code::REBALANCE_IN_PROGRESS
    );
}

#[test]
fn a_kip_848_member_commits_and_fetches_in_its_epoch() {
    let mut host = Host::new(1);
    host.beat(first_beat("a"));
    let cases = [
        ("a", 2, OK),
        ("a", 1, Code::STALE_MEMBER_EPOCH),
        ("b", 2, Code::UNKNOWN_MEMBER_ID),
    ];
    for (id, member_epoch, code) in cases {
        assert_eq!(host.commit(member_commit(id, member_epoch, TOPIC)), code);
        let request = OffsetFetchRequestGroup {
            member_id: Some(id.into()),
            member_epoch,
            ..fetch_all()
        };
        assert_eq!(host.fetch(request).error_code, code);
    }
    assert_eq!(host.commit(commit(TOPIC, 0, 9)), Code::UNKNOWN_MEMBER_ID);
    assert_eq!(host.offsets(), ["orders/0=1"]);
}

#[test]
fn version_1_of_a_fetch_has_its_error_on_each_partition() {
    let refusal = Request::FetchOffsets(fetch_of(&[0]), false).refusal(Code::NOT_COORDINATOR, 1);
    let partition = &unpack!(FetchOffsets, refusal).topics[0].partitions[0];
    assert_eq!(partition.error_code, Code::NOT_COORDINATOR);
}

#[test]
fn offsets_can_be_deleted_unless_a_member_may_be_reading_the_topic() {
    let joins: [fn(&mut Host); 2] = [
        |host| _ = patient_member(host, "consumer"),
        |host| _ = host.beat(first_beat("a")),
    ];
    for join in joins {
        let mut host = two_topics();
        join(&mut host);
        assert_eq!(delete(&mut host, TOPIC), Code::GROUP_SUBSCRIBED_TO_TOPIC);
        assert_eq!(
            delete(&mut host, "missing"),
            Code::UNKNOWN_TOPIC_OR_PARTITION
        );
        assert_eq!(delete(&mut host, "unread"), OK);
        host.fail_over();
        assert_eq!(host.offsets(), ["orders/0=1"]);
    }
    let mut host = two_topics();
    patient_member(&mut host, "connect");
    assert_eq!(delete(&mut host, "unread"), Code::NON_EMPTY_GROUP);
    assert_eq!(delete(&mut Host::new(1), TOPIC), Code::GROUP_ID_NOT_FOUND);
}

#[test]
fn deleting_a_group_takes_its_offsets_along() {
    let mut host = two_topics();
    host.beat(first_beat("a"));
    host.beat(beat("a", -1));
    assert_eq!(host.delete_group(), OK);
    host.assert_blank();
}

#[test]
fn offsets_go_with_their_topic_even_if_no_coordinator_saw_it_go() {
    let mut host = two_topics();
    host.delete_topic("unread");
    assert_eq!(host.offsets(), ["orders/0=1"]);
    host.stop();
    host.delete_topic(TOPIC);
    host.grow(TOPIC, 1);
    host.fail_over();
    host.assert_blank();
}

#[test]
fn without_members_an_offset_lasts_a_week_from_its_commit_or_as_long_as_it_asked() {
    let mut host = two_topics();
    host.commit(OffsetCommitRequest {
        retention_time_ms: DAY.as_millis() as i64,
        ..commit("unread", 0, 2)
    });
    host.fail_over();
    host.pass(6 * DAY);
    assert_eq!(host.offsets(), ["orders/0=1"]);
    host.pass(2 * DAY);
    host.assert_blank();
}

#[test]
fn the_offsets_of_a_classic_group_last_a_week_from_when_its_last_member_left() {
    let mut host = two_topics();
    let member = patient_member(&mut host, "consumer");
    host.pass(20 * DAY);
    assert_eq!(host.offsets(), ["orders/0=1"]);
    host.leave(&[(&member, None)]);
    host.pass(3 * DAY);
    host.fail_over();
    host.pass(3 * DAY);
    assert_eq!(host.offsets(), ["orders/0=1"]);
    host.pass(2 * DAY);
    host.assert_blank();
}

#[test]
fn an_offset_does_not_expire_while_a_member_may_be_reading_its_topic() {
    let mut host = two_topics();
    patient_member(&mut host, "connect");
    host.pass(20 * DAY);
    assert_eq!(host.offsets(), ["orders/0=1", "unread/0=2"]);

    let mut host = two_topics();
    host.beat(first_beat("a"));
    host.pass(20 * DAY);
    assert_eq!(host.offsets(), ["orders/0=1"]);
    host.beat(beat("a", -1));
    host.pass(DAY);
    assert_eq!(host.offsets(), NOTHING);
}

#[test]
fn a_shorter_check_interval_applies_at_once() {
    let mut host = two_topics();
    host.configure(|settings| {
        settings.offsets_retention_ms = 60_000;
        settings.offsets_retention_check_interval = SECOND;
    });
    host.pass(61 * SECOND);
    host.assert_blank();
}

#[test]
fn a_subscription_that_claims_version_1_and_has_the_fields_of_version_0_is_understood() {
    let mut host = two_topics();
    let mut request = join("");
    let from_kafka_go = &b"\0\x01\0\0\0\x01\0\x06orders\xff\xff\xff\xff"[..];
    request.protocols[0].metadata = from_kafka_go.into();
    let id = host.join_now(request).member_id;
    host.sync(sync(&id, 1, &[]));
    assert_eq!(delete(&mut host, TOPIC), Code::GROUP_SUBSCRIBED_TO_TOPIC);
    assert_eq!(delete(&mut host, "unread"), OK);
    assert_eq!(host.beat(first_beat("upgraded")).error_code, OK);
}

#[test]
fn pages_of_offsets_cover_every_topic_and_partition_once() {
    let mut host = Host::new(3);
    host.grow("payments", 1);
    for (topic, index) in [(TOPIC, 0), (TOPIC, 1), (TOPIC, 2), ("payments", 0)] {
        host.ask(Request::Commit(commit(topic, index, 7)), 8);
    }
    let next = |last: Option<&_>| host.coordinator.offsets_after(GROUP, last, 2);
    let pages = Vec::from_iter(std::iter::successors(next(None), |last| next(Some(last))));
    let pages = Vec::from_iter(pages.iter().map(|page| (&*page.topic, &page.offsets[..])));
    let at = |index| (index, Offset(7));
    let expected = [
        (TOPIC, &[at(0), at(1)][..]),
        (TOPIC, &[at(2)]),
        ("payments", &[at(0)]),
    ];
    assert_eq!(pages, expected);
}
