"""The classic group protocol one request at a time, as Kafka Connect uses it and as nobody should."""

import pytest
from confluent_kafka import KafkaError
from kafka.protocol.admin import DescribeGroupsRequest, ListGroupsRequest

from clients import committed
from cluster import eventually
from membership import RawMember, call, coordinator


@pytest.fixture
def node(broker, name):
    return coordinator(broker, name)


def introduced(member):
    assert member.join().error_code == KafkaError.MEMBER_ID_REQUIRED
    return member


def founder(member, **changes):
    """Makes the member the whole of a stable group."""
    assert introduced(member).join(**changes).error_code == 0
    assert member.sync([(member, b"everything")]).assignment == b"everything"
    return member


def wait_for_rebalance(member):
    eventually(lambda: member.heartbeat() == KafkaError.REBALANCE_IN_PROGRESS, what="a rebalance")


def test_workers_of_another_protocol_type_agree_on_a_protocol_and_exchange_opaque_bytes(node, name):
    old = founder(RawMember(node, name, [("v2", b"\xff old 2"), ("v1", b"\xff old 1")], "connect"))
    new = introduced(RawMember(node, name, [("v3", b""), ("v1", b"\0 new 1")], "connect"))
    new_joined = new.start_join()
    wait_for_rebalance(old)
    to_leader, to_follower = old.join(), new_joined()

    for reply in (to_leader, to_follower):
        assert (reply.error_code, reply.generation_id, reply.leader) == (0, 2, old.id)
        assert (reply.protocol_type, reply.protocol_name) == ("connect", "v1")
    offered = {member.member_id: member.metadata for member in to_leader.members}
    assert offered == {old.id: b"\xff old 1", new.id: b"\0 new 1"}
    assert to_follower.members == []

    new_synced = new.start_sync()
    assert old.sync([(old, b"\xfe tasks"), (new, b"\xfd tasks")]).assignment == b"\xfe tasks"
    assert new_synced().assignment == b"\xfd tasks"
    assert (old.heartbeat(), new.heartbeat()) == (0, 0)

    (group,) = call(node, DescribeGroupsRequest[5](groups=[name])).groups
    assert (group.group_state, group.protocol_type, group.protocol_data) == (
        "Stable",
        "connect",
        "v1",
    )
    given = {member.member_id: member.member_assignment for member in group.members}
    assert given == {old.id: b"\xfe tasks", new.id: b"\xfd tasks"}
    listed = call(node, ListGroupsRequest[3]()).groups
    assert [one.protocol_type for one in listed if one.group_id == name] == ["connect"]


def test_a_member_that_misses_the_rebalance_timeout_is_left_out(node, name):
    sleeper = founder(RawMember(node, name), rebalance_timeout_ms=1000)
    newcomer = introduced(RawMember(node, name))
    reply = newcomer.join(rebalance_timeout_ms=1000)
    assert [member.member_id for member in reply.members] == [newcomer.id]
    assert sleeper.heartbeat() == KafkaError.UNKNOWN_MEMBER_ID


def test_a_stale_generation_can_neither_heartbeat_nor_sync_nor_commit(broker, node, name):
    broker.create_topic(name)
    member = founder(RawMember(node, name))
    stale = member.generation
    assert member.join().generation_id == stale + 1
    assert member.commit(name, 1) == KafkaError.REBALANCE_IN_PROGRESS
    assert member.sync().error_code == 0
    assert member.commit(name, 2) == 0

    assert member.heartbeat(generation_id=stale) == KafkaError.ILLEGAL_GENERATION
    assert member.sync(generation_id=stale).error_code == KafkaError.ILLEGAL_GENERATION
    assert member.commit(name, 3, generation_id=stale) == KafkaError.ILLEGAL_GENERATION
    assert committed(broker, name) == {(name, 0): 2}


def test_a_stranger_is_refused_everything_and_causes_no_rebalance(broker, node, name):
    broker.create_topic(name)
    member = founder(RawMember(node, name))
    stranger = RawMember(node, name)
    stranger.id, stranger.generation = "stranger", member.generation
    codes = {
        "heartbeat": stranger.heartbeat(),
        "heartbeat in no group": stranger.heartbeat(group_id=f"{name}-missing"),
        "sync": stranger.sync().error_code,
        "commit": stranger.commit(name, 1),
        "leave": stranger.leave(),
        "join": stranger.join().error_code,
    }
    assert codes == dict.fromkeys(codes, KafkaError.UNKNOWN_MEMBER_ID)
    assert member.heartbeat() == 0


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"session_timeout_ms": 5999}, KafkaError.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 1_800_001}, KafkaError.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": -1}, KafkaError.INVALID_SESSION_TIMEOUT),
        ({"group_id": ""}, KafkaError.INVALID_GROUP_ID),
        ({"protocol_type": "another"}, KafkaError.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": []}, KafkaError.INCONSISTENT_GROUP_PROTOCOL),
    ],
    ids=str,
)
def test_an_unacceptable_join_is_refused_and_the_group_carries_on(node, name, changes, code):
    member = founder(RawMember(node, name))
    assert RawMember(node, name).join(**changes).error_code == code
    assert member.heartbeat() == 0


def test_a_commit_to_a_missing_topic_is_refused(broker, node, name):
    member = founder(RawMember(node, name))
    assert member.commit(name, 1) == KafkaError.UNKNOWN_TOPIC_OR_PART
    assert committed(broker, name) == {}
