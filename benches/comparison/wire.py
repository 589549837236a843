"""Encodes the few Kafka requests that the comparison sends, in versions without tagged fields."""

import struct
import time
from collections.abc import Iterable

TOPIC = "compare"
PATIENCE_SECONDS = 120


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
    rest, encoded = number << 1 ^ number >> 63, bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode("ascii")


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return struct.pack(">i", len(listed)) + b"".join(listed)


def batch(values: list[bytes]) -> bytes:
    """Uncompressed records with no keys, from no producer in particular."""
    records = bytearray()
    for index, value in enumerate(values):
        record = b"\0\0" + varint(index) + varint(-1) + varint(len(value)) + value + b"\0"
        records += varint(len(record)) + record
    now, count = int(time.time() * 1000), len(values)
    checked = struct.pack(">hiqqqhii", 0, count - 1, now, now, -1, -1, -1, count) + records
    return bytes(8) + sized(struct.pack(">ibI", -1, 2, crc32c(checked)) + checked)


def request(key: int, version: int, body: bytes) -> bytes:
    return sized(struct.pack(">hhi", key, version, 0) + string("compare") + body)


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


def create_topic(partitions: int, replicas: int, settings: dict[str, str]) -> bytes:
    configs = array(string(name) + string(value) for name, value in settings.items())
    topic = string(TOPIC) + struct.pack(">ih", partitions, replicas) + array([]) + configs
    return request(19, 4, array([topic]) + struct.pack(">ib", 1000 * PATIENCE_SECONDS, 0))
