"""Encodes the few Kafka requests that the comparison sends, in versions without tagged fields."""

import struct
import time
from collections.abc import Iterable

TOPIC = "compare"
PATIENCE_SECONDS = 120

MAGIC = b"\x02"
NULL_KEY = b"\x01"
NO_LEADER_EPOCH = b"\xff" * 4
NO_PRODUCER = b"\xff" * 14  # An id, an epoch and a sequence of -1 each.


def crc32c_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


CRC32C = [crc32c_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def varint(number: int) -> bytes:
    """Of a number that is not negative, for which zigzag encoding is doubling."""
    doubled = 2 * number
    *leading, last = (doubled >> at & 0x7F for at in range(0, doubled.bit_length() or 1, 7))
    return bytes(0x80 + group for group in leading) + bytes([last])


def string(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode("ascii")


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return len(listed).to_bytes(4) + b"".join(listed)


def record(offset_delta: int, value: bytes, key: bytes | None) -> bytes:
    attributes = timestamp_delta = header_count = varint(0)
    head = attributes + timestamp_delta + varint(offset_delta)
    head += NULL_KEY if key is None else varint(len(key)) + key
    fields = b"".join([head, varint(len(value)), value, header_count])
    return varint(len(fields)) + fields


def batch(values: list[bytes], keys: list[bytes] | None = None) -> bytes:
    """Uncompressed records from no producer in particular."""
    attributes, last_offset_delta = bytes(2), (len(values) - 1).to_bytes(4)
    first_and_last_timestamp = 2 * (time.time_ns() // 10**6).to_bytes(8)
    records = array(record(at, it, keys[at] if keys else None) for at, it in enumerate(values))
    body = attributes + last_offset_delta + first_and_last_timestamp + NO_PRODUCER + records
    base_offset = bytes(8)
    return base_offset + sized(NO_LEADER_EPOCH + MAGIC + crc32c(body).to_bytes(4) + body)


def request(key: int, version: int, body: bytes) -> bytes:
    correlation_id, client_id = bytes(4), string("compare")
    return sized(key.to_bytes(2) + version.to_bytes(2) + correlation_id + client_id + body)


def in_topic(partitions: Iterable[bytes]) -> bytes:
    return array([string(TOPIC) + array(partitions)])


def produce(batches: dict[int, bytes]) -> bytes:
    """With acks=all."""
    partitions = (struct.pack(">i", index) + sized(data) for index, data in batches.items())
    return request(
        0, 7, struct.pack(">hhi", -1, -1, 1000 * PATIENCE_SECONDS) + in_topic(partitions)
    )


def fetch(partitions: Iterable[int], most_bytes: int) -> bytes:
    """From the first offset, without waiting."""
    wanted = (struct.pack(">iqi", index, 0, most_bytes) for index in partitions)
    return request(1, 4, struct.pack(">iiiib", -1, 0, 1, most_bytes, 0) + in_topic(wanted))


def list_ends(partitions: Iterable[int]) -> bytes:
    wanted = (struct.pack(">iq", index, -1) for index in partitions)
    return request(2, 1, struct.pack(">i", -1) + in_topic(wanted))


def metadata() -> bytes:
    """Of the topic, without creating it."""
    return request(3, 4, array([string(TOPIC)]) + b"\0")


def set_settings(settings: dict[str, str]) -> bytes:
    """Of the topic, leaving its others as they are."""
    topic_kind, set_operation, validate_only = b"\2", b"\0", b"\0"
    changes = array(string(name) + set_operation + string(it) for name, it in settings.items())
    return request(44, 0, array([topic_kind + string(TOPIC) + changes]) + validate_only)


def create_topic(partitions: int, replicas: int, settings: dict[str, str]) -> bytes:
    configs = array(string(name) + string(value) for name, value in settings.items())
    topic = string(TOPIC) + struct.pack(">ih", partitions, replicas) + array([]) + configs
    return request(19, 4, array([topic]) + struct.pack(">ib", 1000 * PATIENCE_SECONDS, 0))
