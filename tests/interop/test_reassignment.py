"""Moving partitions with kafka-python's admin client."""

from kafka import TopicPartition
from kafka.errors import (
    InvalidReplicationAssignmentError,
    NoReassignmentInProgressError,
    UnknownTopicOrPartitionError,
)

from clients import numbered, python_admin, read, values, write
from cluster import Cluster, eventually


def holders(admin, topic):
    """The size of partition 0 on each node that has it."""
    return {
        node["broker"]: partition["partition_size"]
        for node in admin.describe_log_dirs({topic: [0]})
        for directory in node["log_dirs"]
        for found in directory["topics"]
        for partition in found["partitions"]
    }


def test_a_move_is_listed_cancelled_and_made_again(tmp_path, name):
    with Cluster(tmp_path, 3) as cluster:
        cluster.create_topic(name)
        records = numbered(0, 100)
        write(cluster, name, records)
        partition = TopicPartition(name, 0)
        old = cluster.partitions(name)[0].leader
        near, far = (node for node in cluster.nodes if node.id != old)
        # A move to a node that is down lasts until it is cancelled.
        far.stop()
        for node in (cluster.node(old), near):
            asked = cluster.admin(node.address)
            eventually(lambda asked=asked: far.id not in asked.list_topics(timeout=2).brokers)

        with python_admin(cluster) as admin:

            def move(target, moved=partition):
                return admin.alter_partition_reassignments({moved: target})[moved]

            size = holders(admin, name)[old]
            assert size > sum(map(len, records))
            assert move(None) is NoReassignmentInProgressError
            assert move([9]) is InvalidReplicationAssignmentError
            assert move([old], TopicPartition(name, 1)) is UnknownTopicOrPartitionError

            assert move([far.id]) is None
            moving = {
                "replicas": [far.id, old],
                "adding_replicas": [far.id],
                "removing_replicas": [old],
            }
            eventually(lambda: admin.list_partition_reassignments() == {partition: moving})
            assert admin.list_partition_reassignments({name: [1]}) == {}
            assert move(None) is None
            eventually(lambda: admin.list_partition_reassignments() == {}, what="the cancellation")

            assert move([near.id]) is None
            eventually(lambda: holders(admin, name) == {near.id: size}, what="the move ending")
        assert values(read(cluster, name)) == records
