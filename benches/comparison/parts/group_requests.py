"""The requests that the groups part sends to a coordinator, about the comparison's one topic."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

from .. import wire
from ..cluster import Cluster
from ..connection import Connection, Reply
from ..process import Failure

OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR, CONSUMER_GROUP_HEARTBEAT = 8, 9, 10, 68
JOINING, LEAVING = 0, -1  # Member epochs.
UNCHANGED = -1  # A rebalance timeout.
NULL = NO_TAGS = b"\0"


def commit(group: str, offsets: dict[int, int]) -> bytes:
    """From outside any generation, with no metadata and the usual retention."""
    head = wire.string(group) + struct.pack(">ihq", -1, 0, -1)
    entries = (struct.pack(">iqh", *entry, 0) for entry in offsets.items())
    return wire.request(OFFSET_COMMIT, 2, head + wire.in_topic(entries))


def committed(connection: Connection, group: str) -> dict[int, int]:
    """By partition. Fails while the coordinator is loading."""
    every_topic = struct.pack(">i", -1)
    reply = connection.ask(wire.request(OFFSET_FETCH, 2, wire.string(group) + every_topic))
    offsets = {}
    for _ in reply.items():
        reply.string()
        for _ in reply.items():
            index, offset = reply.numbers("iq")
            reply.string()
            if reply.number("h") == 0:
                offsets[index] = offset
    if error := reply.number("h"):
        raise Failure(f"OffsetFetch answers with error code {error}")
    return offsets


def has_loaded(cluster: Cluster) -> bool:
    with cluster.connect() as connection:
        # The first of these creates __consumer_offsets.
        found = connection.ask(wire.request(FIND_COORDINATOR, 0, wire.string("unused")))
        return found.number("h") == 0 and committed(connection, "unused") == {}


def length_of(count: int) -> bytes:
    """In a flexible version: one more than the count, seven bits to a byte."""
    rest, encoded = count + 1, bytearray()
    while rest >= 0x80:
        rest, low = divmod(rest, 0x80)
        encoded.append(0x80 + low)
    return bytes([*encoded, rest])


def read_length(reply: Reply) -> int:
    total, weight = 0, 1
    while (byte := reply.number("B")) >= 0x80:
        total, weight = total + (byte - 0x80) * weight, weight * 0x80
    return total + byte * weight - 1


def compact_string(text: str) -> bytes:
    return length_of(len(text)) + text.encode("ascii")


def compact_array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return length_of(len(listed)) + b"".join(listed)


Assignment = frozenset[tuple[bytes, int]]
"""Topic ids with partitions."""


@dataclass(frozen=True)
class Heartbeat:
    member_id: str
    epoch: int
    interval_seconds: float
    assignment: Assignment | None


def heartbeat(
    connection: Connection, group: str, member_id: str, epoch: int, owned: Assignment | None
) -> Heartbeat:
    """`owned` is None unless it has changed. Joining subscribes to the topic."""
    joining = epoch == JOINING
    fields = [
        NO_TAGS,  # Those of the header.
        compact_string(group),
        compact_string(member_id),
        struct.pack(">i", epoch),
        NULL * 2,  # No instance id and no rack.
        struct.pack(">i", 1000 * wire.PATIENCE_SECONDS if joining else UNCHANGED),
        compact_array([compact_string(wire.TOPIC)]) if joining else NULL,
        NULL,  # The default assignor.
        NULL if owned is None else encode_assignment(owned),
        NO_TAGS,
    ]
    reply = connection.ask(wire.request(CONSUMER_GROUP_HEARTBEAT, 0, b"".join(fields)))
    error = reply.numbers("bih")[2]
    message, given_id = (reply.take(read_length(reply)).decode() for _ in range(2))
    if error:
        raise Failure(f"a heartbeat is answered with error code {error}: {message}")
    new_epoch, interval_ms, presence = reply.numbers("iib")
    assignment = read_assignment(reply) if presence > 0 else None
    return Heartbeat(given_id or member_id, new_epoch, interval_ms / 1000, assignment)


def encode_assignment(owned: Assignment) -> bytes:
    topics: dict[bytes, list[bytes]] = {}
    for topic_id, index in owned:
        topics.setdefault(topic_id, []).append(index.to_bytes(4))
    return compact_array(key + compact_array(indexes) + NO_TAGS for key, indexes in topics.items())


def read_assignment(reply: Reply) -> Assignment:
    assigned: list[tuple[bytes, int]] = []
    for _ in range(read_length(reply)):
        topic_id = reply.take(16)
        assigned += [(topic_id, reply.number("i")) for _ in range(read_length(reply))]
        reply.take(len(NO_TAGS))
    return frozenset(assigned)
