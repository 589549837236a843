"""Consumer groups as applications use them, in the classic protocol and in that of KIP-848."""

import asyncio
import time
from contextlib import ExitStack
from functools import partial

import kafka
import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions
from kafka import errors
from kafka.admin import MemberToRemove

from clients import (
    WAIT,
    aio_consumer,
    committed,
    consumer,
    numbered,
    owned,
    poll,
    python_admin,
    python_consumer,
    result,
    run,
    settle,
    share,
    take,
    values,
    write,
)
from cluster import Cluster, eventually
from membership import RawMember, assignments, coordinator, description
from wire import Connection, heal

CONSUMER_GROUP_HEARTBEAT = 68
HEARTBEAT_MS = 250
BRISK = {
    "group.consumer.heartbeat.interval.ms": HEARTBEAT_MS,
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
}
PROTOCOLS = ["classic", "consumer"]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """In place of the shared one, where a KIP-848 member would learn of a change after 5 s."""
    with Cluster(tmp_path_factory.mktemp("brisk"), 1, BRISK) as cluster:
        yield cluster


class Group:
    """librdkafka members of one group, and every change of assignment that they were told of."""

    def __init__(self, cluster, group_id, protocol, closing):
        self.cluster, self.id, self.protocol, self.closing = cluster, group_id, protocol, closing
        self.members, self.changes = [], []
        coordinator(cluster, group_id)

    def add(self, *topics, **settings):
        if self.protocol == "classic":
            settings["heartbeat_interval_ms"] = HEARTBEAT_MS
        settings |= {"group_protocol": self.protocol, "reconnect_backoff_max_ms": 200}
        member = self.closing.enter_context(consumer(self.cluster, self.id, **settings))

        def note(_, partitions):
            self.changes.append(partitions)

        member.subscribe(list(topics), on_assign=note, on_revoke=note)
        self.members.append(member)
        return member

    def poll_for_heartbeats(self, count):
        end = time.monotonic() + count * HEARTBEAT_MS / 1000
        return settle(self.members, lambda: time.monotonic() >= end, "time passing")


@pytest.fixture
def new_group(name, request):
    def create(cluster, protocol):
        if protocol == "consumer" and request.config.getoption("--kafka"):
            with Connection(cluster.nodes[0]) as connection:
                if connection.api_versions()[1][CONSUMER_GROUP_HEARTBEAT] == (0, 0):
                    pytest.skip("librdkafka speaks KIP-848 only to Kafka 4 and later")
        return Group(cluster, name, protocol, closing)

    with ExitStack() as closing:
        yield create


def holdings(member):
    return sorted((held.topic, held.partition) for held in member.assignment())


def test_three_libraries_share_one_group_and_each_commits_its_part(broker, name):
    broker.create_topic(name, 3)
    coordinator(broker, name)
    common = {"heartbeat_interval_ms": HEARTBEAT_MS, "enable_auto_commit": True}
    common["auto_commit_interval_ms"] = 100
    seen = {"librdkafka": [], "kafka-python": [], "aiokafka": []}
    finished = False

    def with_librdkafka():
        with consumer(broker, name, client_id="librdkafka", **common) as member:
            member.subscribe([name])
            while not finished:
                seen["librdkafka"] += values(member.consume(10, 0.05))

    def with_kafka_python():
        with python_consumer(broker, name, group_id=name, client_id="kafka-python", **common) as m:
            # A leader that first assigns without metadata can lose its own share, on Kafka too.
            m.partitions_for_topic(name)
            while not finished:
                seen["kafka-python"] += [r.value for some in m.poll(50).values() for r in some]

    async def with_aiokafka():
        async with aio_consumer(broker, name, group_id=name, client_id="aiokafka", **common) as m:
            while not finished:
                arrived = await m.getmany(timeout_ms=50)
                seen["aiokafka"] += [r.value for some in arrived.values() for r in some]

    def watch():
        nonlocal finished
        try:
            shares = eventually(lambda: len(found := assignments(broker, name)) == 3 and found)
            for library, (partition,) in shares.items():
                write(broker, name, [library.encode()] * 2, partition)
            ends = {(name, partition): 2 for partition in range(3)}
            eventually(lambda: committed(broker, name) == ends, what="three automatic commits")
        finally:
            finished = True

    async def together():
        blocking = map(asyncio.to_thread, [with_librdkafka, with_kafka_python, watch])
        await asyncio.gather(with_aiokafka(), *blocking)

    run(together())
    assert seen == {library: [library.encode()] * 2 for library in seen}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_work_passes_to_a_newcomer_at_the_last_commit(broker, name, new_group, protocol):
    broker.create_topic(name, 2)
    for partition in (0, 1):
        write(broker, name, numbered(0, 6), partition)
    group = new_group(broker, protocol)
    veteran = group.add(name)
    take(veteran, 12)
    positions = [TopicPartition(name, 0, 6), TopicPartition(name, 1, 4)]
    veteran.commit(offsets=positions, asynchronous=False)
    veteran.close()

    repeated = take(group.add(name), 2)
    assert [(message.partition(), message.offset()) for message in repeated] == [(1, 4), (1, 5)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_partitions_added_to_a_topic_are_shared_out(broker, name, new_group, protocol):
    broker.create_topic(name, 2)
    group = new_group(broker, protocol)
    # A classic group's leader has to notice for itself.
    noticing = {"topic_metadata_refresh_interval_ms": 300} if protocol == "classic" else {}
    members = [group.add(name, **noticing) for _ in range(2)]
    share(members, [1, 1])

    admin = broker.admin()
    result(admin.create_partitions([NewPartitions(name, 6)]))
    share(members, [3, 3])
    write(broker, name, [b"in the newest"], partition=5)
    (owner,) = (member for member in members if 5 in owned(member))
    assert values(take(owner, 1)) == [b"in the newest"]


def test_the_range_assignor_gives_a_member_the_same_partitions_of_each_topic(
    broker, name, new_group
):
    topics = [broker.create_topic(f"{name}-{side}", 4) for side in ("clicks", "views")]
    group = new_group(broker, "consumer")
    members = [group.add(*topics, group_remote_assignor="range") for _ in range(2)]
    halves = [[(topic, p) for topic in topics for p in half] for half in ((0, 1), (2, 3))]
    settle(members, lambda: sorted(map(holdings, members)) == halves, "matching halves")


def test_a_pattern_follows_topics_as_they_come_and_go(broker, name, new_group):
    first, second = f"{name}-1", f"{name}-22"
    # The whole name must match.
    for topic in (first, f"{name}-1x", f"x{name}-1"):
        broker.create_topic(topic)
    member = new_group(broker, "consumer").add(f"^{name}-[0-9]+")

    def wait_to_hold(*topics):
        def holds():
            member.poll(0.05)  # It may report the deleted topic as an error.
            return holdings(member) == [(topic, 0) for topic in topics]

        eventually(holds, what=f"the member holding {topics}")

    wait_to_hold(first)
    broker.create_topic(second)
    wait_to_hold(first, second)
    write(broker, second, [b"matched"])
    assert values(take(member, 1)) == [b"matched"]
    admin = broker.admin()
    result(admin.delete_topics([first]))
    wait_to_hold(second)


def test_a_static_kip_848_member_has_its_partitions_kept_while_it_is_away(broker, name, new_group):
    broker.create_topic(name, 4)
    group = new_group(broker, "consumer")
    present, absent = (group.add(name, group_instance_id=instance) for instance in "ab")
    share([present, absent], [2, 2])
    kept = owned(absent)
    group.members.remove(absent)
    absent.close()
    group.changes.clear()
    group.poll_for_heartbeats(4)
    assert group.changes == []

    returned = group.add(name, group_instance_id="b")
    share([present, returned], [2, 2])
    assert owned(returned) == kept


def test_an_operator_can_evict_a_static_member_that_will_not_return(broker, name, new_group):
    broker.create_topic(name, 2)
    group = new_group(broker, "classic")
    patient = {"session_timeout_ms": 200_000}
    present, gone = (group.add(name, group_instance_id=instance, **patient) for instance in "ab")
    share([present, gone], [1, 1])
    gone.close()
    with python_admin(broker) as admin:
        evicted = [MemberToRemove(group_instance_id=instance) for instance in ("b", "never")]
        outcomes = admin.remove_group_members(group.id, evicted)
    assert list(outcomes.values()) == [errors.NoError, errors.UnknownMemberIdError]
    share([present], [2])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"group_remote_assignor": "no-such"}, "assignor"),
        ({"group_instance_id": "taken"}, "instance"),
    ],
    ids=["unknown-assignor", "instance-id-in-use"],
)
def test_a_kip_848_member_that_cannot_join_is_told_why_and_disturbs_nobody(
    broker, name, new_group, settings, complaint
):
    broker.create_topic(name, 2)
    group = new_group(broker, "consumer")
    resident = group.add(name, group_instance_id="taken")
    share([resident], [2])
    with pytest.raises(KafkaException, match=complaint):
        take(group.add(name, **settings), 1)
    assert poll(resident) is None
    assert list(assignments(broker, group.id).values()) == [[0, 1]]


def test_a_kip_848_commit_needs_a_known_member_at_its_current_epoch(broker, name, new_group):
    broker.create_topic(name)
    group = new_group(broker, "consumer")
    member = group.add(name)
    share([member], [1])
    impostor = RawMember(broker.nodes[0], group.id)
    impostor.id = description(broker, group.id).members[0].member_id
    assert impostor.commit(name, 1, generation_id=1000) == KafkaError.STALE_MEMBER_EPOCH
    assert impostor.commit(name, 1, generation_id=1, member_id="x") == KafkaError.UNKNOWN_MEMBER_ID
    assert committed(broker, group.id) == {}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_offsets_can_be_deleted_unless_a_member_subscribes_to_their_topic(
    broker, name, new_group, protocol
):
    current, former = broker.create_topic(name), broker.create_topic(f"{name}-former", 2)
    wanted = [kafka.TopicPartition(current, 0), kafka.TopicPartition(former, 1)]
    group = new_group(broker, protocol)
    with python_admin(broker) as admin:
        with pytest.raises(errors.GroupIdNotFoundError):
            admin.delete_group_offsets(group.id, wanted)
        member = group.add(current)
        share([member], [1])
        positions = [TopicPartition(*place, 5) for place in [*wanted, (former, 0)]]
        member.commit(offsets=positions, asynchronous=False)

        outcomes = admin.delete_group_offsets(group.id, wanted)
        assert outcomes == dict(zip(wanted, [errors.GroupSubscribedToTopicError, errors.NoError]))
        assert committed(broker, group.id) == {(current, 0): 5, (former, 0): 5}

        member.close()
        assert admin.delete_group_offsets(group.id, wanted[:1]) == {wanted[0]: errors.NoError}
        assert committed(broker, group.id) == {(former, 0): 5}


def check_group_rides_out(group, topic, outage):
    """Two members keep their ids, their partitions and their right to commit across `outage`."""
    cluster = group.cluster

    def commit_all(offset):
        for member in group.members:
            mine = [TopicPartition(topic, partition, offset) for partition in owned(member)]
            eventually(partial(member.commit, offsets=mine, asynchronous=False), what="a commit")
        assert committed(cluster, group.id) == {(topic, p): offset for p in range(4)}

    def state():
        ids = {member.member_id for member in description(cluster, group.id).members}
        return ids, assignments(cluster, group.id), committed(cluster, group.id)

    share([group.add(topic, client_id=client_id) for client_id in "ab"], [2, 2])
    eventually(lambda: assignments(cluster, group.id), what="a stable group")
    group.changes.clear()
    commit_all(1)
    before = state()

    outage()
    coordinator(cluster, group.id)
    assert state() == before
    commit_all(2)
    group.poll_for_heartbeats(4)
    assert group.changes == []


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_restart_of_the_only_node_causes_no_rebalance(broker, name, new_group, protocol, ending):
    def restart():
        getattr(broker.nodes[0], ending)()
        broker.start()

    check_group_rides_out(new_group(broker, protocol), broker.create_topic(name, 4), restart)


@pytest.fixture(scope="module")
def trio(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("trio"), 3, BRISK) as cluster:
        yield cluster


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_death_of_the_coordinator_causes_no_rebalance(trio, name, new_group, protocol):
    heal(trio)
    trio.create_topic(name, 4, replicas=3)
    group = new_group(trio, protocol)
    check_group_rides_out(group, name, lambda: coordinator(trio, group.id).kill())

    # The successor also knows enough to run the next rebalance.
    leaving, staying = group.members
    leaving.close()
    eventually(lambda: staying.poll(0.05) or len(owned(staying)) == 4, WAIT, "a hand-over")
    assert owned(staying) == [0, 1, 2, 3]
