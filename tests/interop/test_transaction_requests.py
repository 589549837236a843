"""Transactions one request at a time: what is refused changes nothing, and what admins see."""

import copy

import pytest
from confluent_kafka import KafkaError
from kafka.protocol.admin import ListTransactionsRequest
from kafka.protocol.consumer import OffsetFetchRequest
from kafka.protocol.metadata import ApiVersionsRequest

from clients import committed, fetch, now_ms, read, values
from cluster import eventually
from membership import RawMember, call, coordinator
from transacting import TIMEOUT_MS, RawProducer, described, producers_of

TRANSACTIONAL_ID_NOT_FOUND = 105  # librdkafka has no name for it.


@pytest.fixture
def writer(broker, name):
    broker.create_topic(name)
    return RawProducer(broker, name)


def snapshot(writer, topic):
    """All that a refused request might have changed."""
    fetched = fetch(writer.cluster, topic, read_committed=True)
    return (
        fetched.high_watermark,
        fetched.last_stable_offset,
        fetched.aborted_transactions,
        producers_of(writer.node, topic).active_producers,
        writer.describe(),
    )


def offset_and_error(broker, name, require_stable):
    wanted = OffsetFetchRequest.OffsetFetchRequestTopic(name=name, partition_indexes=[0])
    request = OffsetFetchRequest[7](group_id=name, topics=[wanted], require_stable=require_stable)
    (found,) = call(coordinator(broker, name), request).topics[0].partitions
    return found.committed_offset, found.error_code


def test_a_write_to_a_partition_that_was_not_added_is_refused(broker, writer, name):
    untouched = snapshot(writer, name)
    assert writer.write(name, b"before any transaction") == KafkaError.INVALID_TXN_STATE
    assert snapshot(writer, name) == untouched

    writer.begin(broker.create_topic(f"{name}-added"), b"inside")
    untouched = snapshot(writer, name)
    assert writer.write(name, b"beside the transaction") == KafkaError.INVALID_TXN_STATE
    assert snapshot(writer, name) == untouched

    writer.begin(name, b"added at last")
    writer.finish(commit=True)
    assert values(read(broker, name)) == [b"added at last"]


@pytest.mark.parametrize("commit", [False, True], ids=["abort", "commit"])
def test_a_late_write_or_end_cannot_reopen_or_reverse_a_transaction(broker, writer, name, commit):
    writer.begin(name, b"in time")
    writer.finish(commit)
    untouched = snapshot(writer, name)
    assert untouched[:2] == (2, 2)

    assert writer.write(name, b"late") == KafkaError.INVALID_TXN_STATE
    assert writer.end(commit) == 0
    assert writer.end(not commit) == KafkaError.INVALID_TXN_STATE
    assert snapshot(writer, name) == untouched

    writer.begin(name, b"next")
    writer.finish(commit=True)
    assert values(read(broker, name)) == ([b"in time", b"next"] if commit else [b"next"])


def test_a_fenced_producer_gets_the_code_that_its_version_knows(broker, writer, name):
    writer.begin(name, b"fenced")
    successor = RawProducer(broker, name)
    assert successor.id == writer.id and successor.epoch > writer.epoch
    old, new = KafkaError.INVALID_PRODUCER_EPOCH, KafkaError.PRODUCER_FENCED
    # Asked now, because Kafka 3.9 would let this abort a transaction of the successor.
    assert [writer.init(version) for version in (3, 4, 5)] == [old, new, new]
    successor.begin(name, b"successor")
    assert successor.add_offsets(name) == 0
    untouched = snapshot(successor, name)

    by_version = [old, old, new, new]
    assert [writer.add(name, version) for version in range(4)] == by_version
    assert [writer.add_offsets(name, version) for version in range(4)] == by_version
    for commit in (True, False):
        assert [writer.end(commit, version) for version in range(4)] == by_version
    assert writer.write(name, b"zombie") == old
    assert writer.commit_offset(name, name, 1) == old
    assert snapshot(successor, name) == untouched

    successor.finish(commit=True)
    assert values(read(broker, name)) == [b"successor"]
    assert offset_and_error(broker, name, require_stable=True) == (-1, 0)


def test_an_end_without_a_transaction_or_from_a_stranger_is_refused(writer, name):
    assert writer.end(commit=True) == KafkaError.INVALID_TXN_STATE
    writer.begin(name, b"open")
    untouched = snapshot(writer, name)
    writer.id += 1
    assert writer.end(commit=True) == KafkaError.INVALID_PRODUCER_ID_MAPPING
    assert snapshot(writer, name) == untouched


def test_offsets_are_unstable_until_their_transaction_ends(broker, writer, name):
    settled = -1
    for offset, commit in ((3, False), (5, True), (8, False)):
        assert writer.add_offsets(name) == 0
        assert writer.commit_offset(name, name, offset) == 0
        assert offset_and_error(broker, name, True) == (-1, KafkaError.UNSTABLE_OFFSET_COMMIT)
        assert offset_and_error(broker, name, False) == (settled, 0)

        writer.finish(commit)
        settled = offset if commit else settled
        eventually(lambda: offset_and_error(broker, name, True)[1] == 0, what="a stable offset")
        assert offset_and_error(broker, name, True) == (settled, 0)


def test_offsets_need_their_group_added_and_a_member_of_this_generation(broker, writer, name):
    member = RawMember(coordinator(broker, name), name)
    assert member.join().error_code == KafkaError.MEMBER_ID_REQUIRED
    for _ in range(2):
        assert (member.join().error_code, member.sync().error_code) == (0, 0)

    def commit(offset, member_id=member.id, generation=member.generation):
        return writer.commit_offset(name, name, offset, member_id, generation)

    assert commit(1) == KafkaError.INVALID_TXN_STATE
    assert writer.add_offsets(name) == 0
    assert commit(2, generation=member.generation - 1) == KafkaError.ILLEGAL_GENERATION
    assert commit(3, member_id="stranger") == KafkaError.UNKNOWN_MEMBER_ID
    assert offset_and_error(broker, name, require_stable=True) == (-1, 0)

    assert commit(4) == 0
    writer.finish(commit=True)
    eventually(lambda: committed(broker, name) == {(name, 0): 4}, what="the offset counting")


def test_version_2_adds_partitions_by_itself_and_a_late_request_meets_a_newer_epoch(
    broker, writer, name, pytestconfig
):
    hello = ApiVersionsRequest[3](client_software_name="interop", client_software_version="1")
    levels = {
        f.name: f.max_version_level for f in call(writer.node, hello).finalized_features or []
    }
    if pytestconfig.getoption("--kafka") and "transaction.version" not in levels:
        pytest.skip("transaction version 2 came with Kafka 4")
    assert levels["transaction.version"] == 2

    assert writer.write(name, b"first", version=12) == 0
    assert writer.commit_offset(name, name, 1, version=5) == 0
    earlier = copy.copy(writer)
    writer.finish(commit=True, version=5)
    assert (writer.id, writer.epoch) == (earlier.id, earlier.epoch + 1)
    retrying = copy.copy(earlier)
    assert (retrying.end(commit=True, version=5), retrying.epoch) == (0, writer.epoch)

    assert writer.write(name, b"second", version=12) == 0
    assert writer.commit_offset(name, name, 2, version=5) == 0
    untouched = snapshot(writer, name)
    assert earlier.write(name, b"late", version=12) == KafkaError.INVALID_PRODUCER_EPOCH
    assert earlier.end(commit=True, version=5) == KafkaError.PRODUCER_FENCED
    assert snapshot(writer, name) == untouched

    writer.finish(commit=False, version=5)
    # A client that cannot tell whether its write arrived aborts to be sure.
    writer.finish(commit=False, version=5)
    assert writer.epoch == earlier.epoch + 3
    assert values(read(broker, name)) == [b"first"]
    assert offset_and_error(broker, name, require_stable=True) == (1, 0)


def test_describing_follows_a_transaction_from_before_its_start_to_its_end(writer, name):
    def at_coordinator():
        found = writer.describe()
        assert (found.error_code, found.transaction_timeout_ms) == (0, TIMEOUT_MS)
        assert (found.producer_id, found.producer_epoch) == (writer.id, writer.epoch)
        return found.transaction_state, {one.topic: one.partitions for one in found.topics}

    def at_partition():
        return [
            (one.producer_id, one.producer_epoch, one.last_sequence, one.current_txn_start_offset)
            for one in producers_of(writer.node, name).active_producers
        ]

    assert (at_coordinator(), at_partition()) == (("Empty", {}), [])
    writer.begin(name, b"first")
    writer.finish(commit=False)
    assert at_coordinator() == ("CompleteAbort", {})
    assert at_partition() == [(writer.id, writer.epoch, 0, -1)]

    before = now_ms()
    writer.begin(name, b"second", b"third")
    assert at_coordinator() == ("Ongoing", {name: [0]})
    assert at_partition() == [(writer.id, writer.epoch, 2, 2)]
    assert abs(writer.describe().transaction_start_time_ms - before) < 30_000
    (producer,) = producers_of(writer.node, name).active_producers
    assert producer.last_timestamp >= before and producer.coordinator_epoch >= 0

    missing = f"{name}-missing"
    assert described(writer.node, missing).error_code == TRANSACTIONAL_ID_NOT_FOUND
    assert producers_of(writer.node, missing).error_code == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_listing_filters_by_state_producer_and_duration(broker, writer, name):
    idle = RawProducer(broker, f"{name}-idle")
    writer.begin(name, b"open")

    def listing(**filters):
        unfiltered = {"state_filters": [], "producer_id_filters": [], "duration_filter": -1}
        reply = call(writer.node, ListTransactionsRequest[1](**unfiltered | filters))
        assert reply.error_code == 0
        return reply

    def listed(**filters):
        return {
            one.transactional_id: (one.producer_id, one.transaction_state)
            for one in listing(**filters).transaction_states
            if one.transactional_id.startswith(name)
        }

    ongoing, empty = {name: (writer.id, "Ongoing")}, {idle.transactional_id: (idle.id, "Empty")}
    assert listed() == ongoing | empty
    assert listed(state_filters=["Ongoing", "CompleteCommit"]) == ongoing
    assert listed(producer_id_filters=[idle.id]) == empty
    assert listed(state_filters=["Ongoing"], producer_id_filters=[idle.id]) == {}
    assert listed(state_filters=["Ongoing"], duration_filter=3_600_000) == {}
    eventually(lambda: listed(state_filters=["Ongoing"], duration_filter=1) == ongoing)
    nonsense = listing(state_filters=["Pondering"])
    assert (nonsense.unknown_state_filters, nonsense.transaction_states) == (["Pondering"], [])
