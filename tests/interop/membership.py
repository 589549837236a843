"""What a coordinator says about a group, and group members made of single requests."""

import socket

from confluent_kafka import ConsumerGroupState
from kafka.protocol.consumer import (
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    OffsetCommitRequest,
    OffsetFetchRequest,
    SyncGroupRequest,
)
from kafka.protocol.metadata import FindCoordinatorRequest
from kafka.protocol.parser import KafkaProtocol

from clients import WAIT, result
from cluster import eventually


def send(node, request):
    """Sends a request on a connection of its own. Returns a function that awaits the reply."""
    protocol = KafkaProtocol(client_id="membership")
    protocol.send_request(request)
    connection = socket.create_connection((node.host, node.port), WAIT)
    connection.sendall(protocol.send_bytes())

    def reply():
        with connection:
            while not (complete := protocol.receive_bytes(data := connection.recv(1 << 16))):
                if not data:
                    raise ConnectionResetError(f"no answer to {request}")
        return complete[0][1]

    return reply


def call(node, request):
    return send(node, request)()


def find_coordinator(cluster, key, key_type, has_loaded):
    """The node that coordinates `key`, once `has_loaded(node)`."""

    def loaded():
        asked = next(node for node in cluster.nodes if node.alive)
        found = call(asked, FindCoordinatorRequest[2](key=key, key_type=key_type))
        if found.error_code:
            return None
        node = cluster.node(found.node_id)
        return has_loaded(node) and node

    return eventually(loaded, 60, f"{key} having a coordinator")


def coordinator(cluster, group):
    """The node that coordinates a group, once it has loaded it."""

    def has_loaded(node):
        return call(node, OffsetFetchRequest[5](group_id=group, topics=None)).error_code == 0

    return find_coordinator(cluster, group, 0, has_loaded)


def description(cluster, group):
    admin = cluster.admin()
    return result(admin.describe_consumer_groups([group]))


def assignments(cluster, group):
    """Each client id's partitions. Empty while the group is not stable."""
    described = description(cluster, group)
    members = described.members if described.state == ConsumerGroupState.STABLE else []
    return {
        one.client_id: sorted(held.partition for held in one.assignment.topic_partitions)
        for one in members
    }


class RawMember:
    """A member in the classic protocol. Keywords replace fields of a request, to spoil it."""

    def __init__(self, node, group, protocols=(("plain", b""),), protocol_type="workers"):
        self.node, self.group = node, group
        self.protocols, self.protocol_type = protocols, protocol_type
        self.id, self.generation = "", -1

    def start_join(self, **changes):
        offer = JoinGroupRequest.JoinGroupRequestProtocol
        fields = {
            "group_id": self.group,
            "member_id": self.id,
            "group_instance_id": None,
            "session_timeout_ms": WAIT * 1000,
            "rebalance_timeout_ms": WAIT * 1000,
            "protocol_type": self.protocol_type,
            "protocols": [offer(name=name, metadata=data) for name, data in self.protocols],
        }
        pending = send(self.node, JoinGroupRequest[7](**fields | changes))

        def joined():
            reply = pending()
            self.id = reply.member_id or self.id
            if reply.error_code == 0:
                self.generation = reply.generation_id
            return reply

        return joined

    def join(self, **changes):
        return self.start_join(**changes)()

    def identity(self):
        return {"group_id": self.group, "member_id": self.id, "group_instance_id": None}

    def start_sync(self, shares=(), **changes):
        share = SyncGroupRequest.SyncGroupRequestAssignment
        fields = self.identity() | {
            "generation_id": self.generation,
            "assignments": [share(member_id=one.id, assignment=data) for one, data in shares],
        }
        return send(self.node, SyncGroupRequest[4](**fields | changes))

    def sync(self, shares=(), **changes):
        return self.start_sync(shares, **changes)()

    def heartbeat(self, **changes):
        fields = self.identity() | {"generation_id": self.generation} | changes
        return call(self.node, HeartbeatRequest[4](**fields)).error_code

    def commit(self, topic, offset, generation_id=None, **changes):
        """To partition 0."""
        entry = OffsetCommitRequest.OffsetCommitRequestTopic
        position = entry.OffsetCommitRequestPartition(partition_index=0, committed_offset=offset)
        fields = self.identity() | {
            "generation_id_or_member_epoch": generation_id or self.generation,
            "topics": [entry(name=topic, partitions=[position])],
        }
        reply = call(self.node, OffsetCommitRequest[9](**fields | changes))
        return reply.topics[0].partitions[0].error_code

    def leave(self):
        request = LeaveGroupRequest[2](group_id=self.group, member_id=self.id)
        return call(self.node, request).error_code
