"""What the brokers say about transactions, and a producer made of single requests."""

from confluent_kafka import KafkaError
from kafka.protocol.admin import DescribeProducersRequest, DescribeTransactionsRequest
from kafka.protocol.producer import (
    AddOffsetsToTxnRequest,
    AddPartitionsToTxnRequest,
    EndTxnRequest,
    InitProducerIdRequest,
    ProduceRequest,
    TxnOffsetCommitRequest,
)

from clients import WAIT
from cluster import eventually
from membership import call, coordinator, find_coordinator
from wire import batch, leader

TIMEOUT_MS = 120_000
TRANSACTIONAL_BATCH = 0x10
NOT_YET = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.CONCURRENT_TRANSACTIONS,
}


def described(node, transactional_id):
    request = DescribeTransactionsRequest[0](transactional_ids=[transactional_id])
    (transaction,) = call(node, request).transaction_states
    return transaction


def transaction_coordinator(cluster, transactional_id):
    """The node that coordinates a transactional id, once it has loaded it."""

    def has_loaded(node):
        return described(node, transactional_id).error_code not in NOT_YET

    return find_coordinator(cluster, transactional_id, 1, has_loaded)


def producers_of(node, topic, partition=0):
    """One partition's part of a DescribeProducers response."""
    wanted = DescribeProducersRequest.TopicRequest(name=topic, partition_indexes=[partition])
    return call(node, DescribeProducersRequest[0](topics=[wanted])).topics[0].partitions[0]


class RawProducer:
    """Each method makes one request and returns its error code. Topics mean their partition 0."""

    def __init__(self, cluster, transactional_id):
        self.cluster, self.transactional_id = cluster, transactional_id
        self.node = transaction_coordinator(cluster, transactional_id)
        self.id, self.epoch = -1, -1
        self.sequences = {}
        eventually(lambda: self.init() == 0, what="a producer id being granted")

    def identity(self, prefix=""):
        return {
            f"{prefix}transactional_id": self.transactional_id,
            f"{prefix}producer_id": self.id,
            f"{prefix}producer_epoch": self.epoch,
        }

    def take_identity(self, reply):
        self.id, self.epoch, self.sequences = reply.producer_id, reply.producer_epoch, {}

    def init(self, version=4):
        fields = self.identity() | {"transaction_timeout_ms": TIMEOUT_MS}
        reply = call(self.node, InitProducerIdRequest[version](**fields))
        if reply.error_code == 0:
            self.take_identity(reply)
        return reply.error_code

    def add(self, topic, version=3):
        topics = [AddPartitionsToTxnRequest.AddPartitionsToTxnTopic(name=topic, partitions=[0])]
        fields = self.identity("v3_and_below_") | {"v3_and_below_topics": topics}
        (result,) = call(
            self.node, AddPartitionsToTxnRequest[version](**fields)
        ).results_by_topic_v3_and_below
        return result.results_by_partition[0].partition_error_code

    def write(self, topic, value, version=9):
        sequence = self.sequences.get(topic, 0)
        records = batch(
            value, producer=(self.id, self.epoch), sequence=sequence, attributes=TRANSACTIONAL_BATCH
        )
        data = ProduceRequest.TopicProduceData
        partition = data.PartitionProduceData(index=0, records=records)
        request = ProduceRequest[version](
            transactional_id=self.transactional_id,
            acks=-1,
            timeout_ms=WAIT * 1000,
            topic_data=[data(name=topic, partition_data=[partition])],
        )
        reply = call(leader(self.cluster, topic), request)
        code = reply.responses[0].partition_responses[0].error_code
        if code == 0:
            self.sequences[topic] = sequence + 1
        return code

    def add_offsets(self, group, version=3):
        request = AddOffsetsToTxnRequest[version](group_id=group, **self.identity())
        return call(self.node, request).error_code

    def commit_offset(self, group, topic, offset, member_id="", generation=-1, version=3):
        entry = TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic
        position = entry.TxnOffsetCommitRequestPartition(partition_index=0, committed_offset=offset)
        request = TxnOffsetCommitRequest[version](
            group_id=group,
            generation_id=generation,
            member_id=member_id,
            group_instance_id=None,
            topics=[entry(name=topic, partitions=[position])],
            **self.identity(),
        )
        return call(coordinator(self.cluster, group), request).topics[0].partitions[0].error_code

    def end(self, commit, version=3):
        request = EndTxnRequest[version](committed=commit, **self.identity())
        reply = call(self.node, request)
        if version >= 5 and reply.error_code == 0:
            self.take_identity(reply)
        return reply.error_code

    def describe(self):
        return described(self.node, self.transactional_id)

    def begin(self, topic, *values):
        """Several requests, which must succeed."""
        assert self.add(topic) == 0
        for value in values:
            assert self.write(topic, value) == 0

    def finish(self, commit, version=3):
        """Ends the transaction and waits until its markers are written."""
        assert self.end(commit, version) == 0
        state = "CompleteCommit" if commit else "CompleteAbort"
        eventually(lambda: self.describe().transaction_state == state, what=state)
