"""Real clients' transactions across fencing, crashes, failover and compaction."""

import pytest
from confluent_kafka import KafkaError, TopicPartition

from clients import (
    CLIENTS,
    WAIT,
    committed,
    consumer,
    read,
    read_with,
    refused,
    send,
    transact,
    transactional,
    values,
    write,
)
from cluster import Cluster, eventually
from membership import coordinator
from transacting import TIMEOUT_MS, transaction_coordinator
from wire import heal, leader


def begun(cluster, transactional_id, topic, records):
    """A producer whose open transaction has delivered these records."""
    transaction_coordinator(cluster, transactional_id)
    client = transactional(cluster, transactional_id, transaction_timeout_ms=TIMEOUT_MS)
    client.list_topics(topic, WAIT)
    client.begin_transaction()
    send(client, topic, records, partition=0)
    return client


def wait_for_values(cluster, topic, expected, isolation="read_committed"):
    """Markers are written after EndTxn is answered, so a reader may be early."""
    eventually(
        lambda: len(read(cluster, topic, isolation_level=isolation)) == len(expected),
        what=f"{topic} holding {expected}",
    )
    assert values(read(cluster, topic, isolation_level=isolation)) == expected


def test_every_client_skips_what_was_aborted_by_choice_or_by_fencing(broker, name):
    broker.create_topic(name)
    first = begun(broker, name, name, [b"kept"])
    first.commit_transaction(WAIT)
    transact(first, name, [b"withdrawn"], commit=False)
    first.begin_transaction()
    send(first, name, [b"fenced"], partition=0)
    second = begun(broker, name, name, [b"successor"])
    with refused(KafkaError._FENCED):
        first.commit_transaction(WAIT)
    second.commit_transaction(WAIT)

    wait_for_values(broker, name, [b"kept", b"successor"])
    for client in CLIENTS:
        found = read_with(client, broker, name, 2, "read_committed")
        assert found == [(0, None, b"kept"), (6, None, b"successor")], client


def check_transactions_across(cluster, name, transactional_id, failure):
    """One transaction is committed, one aborted and two are open when `failure` is called."""
    coordinator(cluster, name)
    with consumer(cluster, name) as member:
        group = member.consumer_group_metadata()
    winner = begun(cluster, transactional_id, name, [b"committed"])
    winner.send_offsets_to_transaction([TopicPartition(name, 0, 1)], group, WAIT)
    winner.commit_transaction(WAIT)
    transact(winner, name, [b"aborted"], commit=False)
    winner.begin_transaction()
    send(winner, name, [b"open"], partition=0)
    winner.send_offsets_to_transaction([TopicPartition(name, 0, 2)], group, WAIT)
    loser = begun(cluster, f"{name}-loser", name, [b"doomed"])
    write(cluster, name, [b"plain"])

    failure()
    everything = [b"committed", b"aborted", b"open", b"doomed", b"plain"]
    wait_for_values(cluster, name, everything, "read_uncommitted")
    assert values(read(cluster, name)) == [b"committed"]
    coordinator(cluster, name)
    assert committed(cluster, name) == {(name, 0): 1}

    send(winner, name, [b"resumed"], partition=0)
    winner.commit_transaction(WAIT)
    wait_for_values(cluster, name, [b"committed", b"open"])
    loser.abort_transaction(WAIT)
    wait_for_values(cluster, name, [b"committed", b"open", b"plain", b"resumed"])
    eventually(lambda: committed(cluster, name) == {(name, 0): 2}, what="the offset counting")


def test_transactions_outlive_a_crash_of_the_only_node(tmp_path, name):
    with Cluster(tmp_path) as cluster:

        def crash():
            cluster.kill()
            cluster.start()

        check_transactions_across(cluster, cluster.create_topic(name), name, crash)


@pytest.fixture(scope="module")
def trio(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("trio"), 3) as cluster:
        yield cluster


@pytest.mark.parametrize("role", ["leader", "coordinator"])
def test_transactions_outlive_the_death_of_the(trio, name, role):
    heal(trio)
    trio.create_topic(name, replicas=3, config={"min.insync.replicas": "2"})
    leading = leader(trio, name)
    candidates = (f"{name}-{number}" for number in range(100))
    elsewhere = next(one for one in candidates if transaction_coordinator(trio, one) is not leading)
    victim = leading if role == "leader" else transaction_coordinator(trio, elsewhere)

    def die():
        heal(trio)
        victim.kill()
        leader(trio, name)

    check_transactions_across(trio, name, elsewhere, die)


def test_compaction_drops_aborted_records_and_stops_at_an_open_transaction(tmp_path, name):
    def keyed(*labels):
        return [{"key": label[:1], "value": label} for label in labels]

    def stored():
        """Writes to keep segments rolling, since Kafka never cleans the newest."""
        write(cluster, name, keyed(b"-"))
        found = values(read(cluster, name, isolation_level="read_uncommitted"))
        return [value for value in found if value != b"-"]

    with Cluster(tmp_path, settings={"log.cleaner.backoff.ms": 50}) as cluster:
        eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
        cluster.create_topic(name, config=eager)
        writer = begun(cluster, name, name, keyed(b"a-old", b"a-kept", b"b-kept"))
        writer.commit_transaction(WAIT)
        transact(writer, name, keyed(b"a-aborted", b"c-aborted"), commit=False)
        eventually(lambda: stored() == [b"a-kept", b"b-kept"], what="aborted records going")

        writer.begin_transaction()
        send(writer, name, keyed(b"b-open"), partition=0)
        write(cluster, name, keyed(b"a-later", b"d-old", b"d-kept"))
        # Once a topic written afterwards has been cleaned, the cleaner has had its chance.
        witness = cluster.create_topic(f"{name}-witness", config=eager)
        held = [b"a-kept", b"b-kept", b"b-open", b"a-later", b"d-old", b"d-kept"]

        def witness_cleaned():
            assert stored() == held
            write(cluster, witness, keyed(b"-"))
            return read(cluster, witness)[0].offset() > 1

        eventually(witness_cleaned, what="the cleaner running")
        assert stored() == held

        writer.abort_transaction(WAIT)
        eventually(lambda: stored() == [b"b-kept", b"a-later", b"d-kept"], what="cleaning going on")
