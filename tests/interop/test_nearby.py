"""Consumers with client.rack read from the replica in their rack (KIP-392)."""

import json
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from clients import numbered, poll, take, values, write
from cluster import Cluster, Node, eventually
from wire import heal, leader


class RackedNode(Node):
    def command(self):
        return [*super().command(), "--rack", f"rack-{self.id}"]


class RackedCluster(Cluster):
    node_class = RackedNode


@pytest.fixture
def racks(request, tmp_path):
    if request.config.getoption("--kafka"):
        pytest.skip("Kafka needs a replica selector for this")
    with RackedCluster(tmp_path, 3) as cluster:
        yield cluster


def test_librdkafka_reads_the_follower_in_its_rack_and_the_leader_once_that_dies(racks, name):
    racks.create_topic(name, replicas=3)
    write(racks, name, numbered(0, 10))
    heal(racks)
    first = leader(racks, name)
    near = next(node for node in racks.nodes if node is not first)
    sources = []

    def note_source(statistics):
        topic = json.loads(statistics)["topics"].get(name)
        sources.append(topic and topic["partitions"]["0"]["broker"])

    def reads_from(node):
        assert poll(client) is None
        return sources[-1:] == [node.id]

    settings = {"statistics.interval.ms": 50, "client.rack": f"rack-{near.id}"}
    settings |= {"stats_cb": note_source, "group.id": name, "enable.auto.commit": False}
    with closing(Consumer(racks.client_config(settings))) as client:
        client.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
        assert values(take(client, 10)) == numbered(0, 10)
        eventually(lambda: reads_from(near), what="reading from the follower")
        write(racks, name, numbered(10, 20))
        assert values(take(client, 10)) == numbered(10, 20)
        near.kill()
        write(racks, name, numbered(20, 30))
        assert values(take(client, 10)) == numbered(20, 30)
        eventually(lambda: reads_from(first), what="reading from the leader")
