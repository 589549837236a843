"""A blocking connection to one node, for setting up and checking. It knows only one topic."""

import io
import socket
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from . import wire
from .process import Failure

HOST = "127.0.0.1"


def read_exactly(stream: io.BufferedIOBase, length: int) -> bytes:
    if len(data := stream.read(length)) != length:
        raise Failure("the broker's reply is missing or cut short")
    return data


class Reply:
    def __init__(self, data: bytes) -> None:
        self.unread = io.BytesIO(data)
        self.number("i")  # The correlation id.

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(">" + layout, self.take(struct.calcsize(">" + layout)))

    def number(self, layout: str) -> int:
        return self.numbers(layout)[0]

    def take(self, length: int) -> bytes:
        """A negative length stands for null."""
        return read_exactly(self.unread, length) if length > 0 else b""

    def string(self) -> str:
        return self.take(self.number("h")).decode()

    def items(self) -> range:
        return range(self.number("i"))

    def partitions(self) -> Iterator[int]:
        """Each partition's index, leaving the rest of its entry to be read. Fails on an error."""
        for _ in self.items():
            self.string()
            for _ in self.items():
                index, error = self.numbers("ih")
                if error:
                    raise Failure(f"partition {index} answers with error code {error}")
                yield index

    def check_produced(self) -> None:
        for _ in self.partitions():
            self.numbers("qqq")


@dataclass(frozen=True)
class Metadata:
    nodes: int
    leaders: dict[int, int]
    """By partition, for those whose replicas are all in sync."""


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), wire.PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.replies.close()
        self.socket.close()

    def ask(self, request: bytes) -> Reply:
        self.socket.sendall(request)
        length = int.from_bytes(read_exactly(self.replies, 4))
        return Reply(read_exactly(self.replies, length))

    def create_topic(self, partitions: int, replicas: int, settings: dict[str, str]) -> None:
        reply = self.ask(wire.create_topic(partitions, replicas, settings))
        reply.numbers("ii")
        reply.string()
        if error := reply.number("h"):
            raise Failure(f"cannot create the topic: error code {error}: {reply.string()}")

    def set_settings(self, settings: dict[str, str]) -> None:
        reply = self.ask(wire.set_settings(settings))
        if error := reply.numbers("iih")[2]:
            raise Failure(f"cannot change the topic: error code {error}: {reply.string()}")

    def metadata(self) -> Metadata:
        reply = self.ask(wire.metadata())
        reply.number("i")
        nodes = [
            (reply.number("i"), reply.string(), reply.number("i"), reply.string())
            for _ in reply.items()
        ]
        reply.string()  # The cluster's id.
        reply.numbers("iih")  # The controller, the count of topics, and the first's error.
        reply.string()
        reply.number("b")
        leaders = {}
        for _ in reply.items():
            error, index, leader = reply.numbers("hii")
            replicas = reply.take(4 * reply.number("i"))
            in_sync = reply.take(4 * reply.number("i"))
            if not error and len(in_sync) == len(replicas):
                leaders[index] = leader
        return Metadata(len(nodes), leaders)

    def count_records(self, partitions: Iterable[int]) -> int:
        reply = self.ask(wire.list_ends(partitions))
        return sum(reply.numbers("qq")[1] for _ in reply.partitions())

    def produce(self, batches: dict[int, bytes]) -> None:
        self.ask(wire.produce(batches)).check_produced()

    def fetch(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """The batches at the start of each partition. A broker may leave some for the next time."""
        reply = self.ask(wire.fetch(partitions, 1 << 20))
        reply.number("i")
        batches = {}
        for index in reply.partitions():
            aborted_transactions = reply.numbers("qqi")[2]
            reply.take(16 * aborted_transactions)
            batches[index] = reply.take(reply.number("i"))
        return batches
