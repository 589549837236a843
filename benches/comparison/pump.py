"""Keeps connections full of one ready-made Produce request each, at little cost to the machine."""

import math
import random
import select
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache

from . import wire
from .cluster import Cluster
from .connection import Connection
from .process import Failure
from .workloads import Workload

# A reply to Produce 7 is a head, an entry for each partition, and the throttle time.
HEAD_BYTES = 8 + len(wire.in_topic([]))
ENTRY_BYTES = 30
ERROR_IN_ENTRY = 4


@dataclass
class Tally:
    records: int = 0
    """Those acknowledged."""
    round_trips: list[float] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)

    def percentile_ms(self, percent: float) -> float:
        if not self.round_trips:
            raise Failure("no request was answered")
        self.round_trips.sort()
        return 1000 * self.round_trips[math.ceil(len(self.round_trips) * percent / 100) - 1]

    def check(self) -> None:
        if self.errors:
            raise Failure(f"producing failed: {dict(self.errors)}")


@cache
def request_for(partitions: tuple[int, ...], records: int, record_bytes: int) -> bytes:
    return wire.produce(dict.fromkeys(partitions, random_batch(records, record_bytes)))


@cache
def random_batch(records: int, record_bytes: int) -> bytes:
    return wire.batch([random.randbytes(record_bytes) for _ in range(records)])


class Pipe:
    """One connection and its unanswered requests."""

    def __init__(self, connection: Connection, partitions: list[int], workload: Workload) -> None:
        self.socket = connection.socket
        self.socket.setblocking(False)
        self.workload = workload
        request = request_for(tuple(partitions), workload.batch_records, workload.record_bytes)
        self.request = memoryview(request)
        self.unwritten = self.request[:0]
        self.started: deque[float] = deque()
        self.received = b""
        self.partition_count = len(partitions)
        self.reply_bytes = HEAD_BYTES + ENTRY_BYTES * len(partitions) + 4

    def write(self, may_start: bool) -> None:
        while True:
            if not self.unwritten:
                if not may_start or len(self.started) == self.workload.requests_in_flight:
                    return
                self.unwritten = self.request
                self.started.append(time.perf_counter())
            try:
                self.unwritten = self.unwritten[self.socket.send(self.unwritten) :]
            except BlockingIOError:
                return

    def read(self, tally: Tally) -> None:
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionResetError
        now = time.perf_counter()
        self.received += data
        while len(self.received) >= self.reply_bytes:
            # Every error code but -1 has a high byte of 0, so the low bytes tell them apart.
            codes = self.received[HEAD_BYTES + ERROR_IN_ENTRY + 1 : self.reply_bytes : ENTRY_BYTES]
            accepted = codes.count(0)
            if accepted < self.partition_count:
                tally.errors.update(f"error code {code}" for code in codes if code)
            tally.records += accepted * self.workload.batch_records
            tally.round_trips.append(now - self.started.popleft())
            self.received = self.received[self.reply_bytes :]


class Pump:
    def __init__(self, pipes: list[Pipe], record_bytes: int) -> None:
        self.pipes = {pipe.socket.fileno(): pipe for pipe in pipes}
        self.record_bytes = record_bytes

    def run(self, seconds: float = math.inf, most_bytes: float = math.inf) -> Tally:
        """Starts requests until either limit is reached, and returns when all are answered."""
        tally = Tally()
        deadline = time.monotonic() + seconds
        most_records = most_bytes / self.record_bytes
        awaited = dict.fromkeys(self.pipes, select.EPOLLIN | select.EPOLLOUT)
        with select.epoll() as poller:
            for descriptor, events in awaited.items():
                poller.register(descriptor, events)
            while awaited:
                if not (ready := poller.poll(wire.PATIENCE_SECONDS)):
                    raise Failure(f"no reply came for {wire.PATIENCE_SECONDS} s")
                may_start = tally.records < most_records and time.monotonic() < deadline
                for descriptor, events in ready:
                    pipe = self.pipes[descriptor]
                    try:
                        if events != select.EPOLLOUT:
                            pipe.read(tally)
                        pipe.write(may_start)
                    except ConnectionError:
                        tally.errors["connection closed"] += 1
                        pipe.started.clear()
                        del self.pipes[descriptor]
                    wanted = select.EPOLLIN | (select.EPOLLOUT if pipe.unwritten else 0)
                    if not pipe.started:
                        poller.unregister(descriptor)
                        del awaited[descriptor]
                    elif wanted != awaited[descriptor]:
                        poller.modify(descriptor, wanted)
                        awaited[descriptor] = wanted
        return tally


@contextmanager
def connected(cluster: Cluster, workload: Workload) -> Iterator[Pump]:
    """Connections beyond a node's partitions share them, one partition each."""
    with ExitStack() as connections:
        pipes = []
        for port, partitions in cluster.led.items():
            for turn in range(workload.node_connections):
                share = partitions[turn % len(partitions) :: workload.node_connections]
                pipes.append(Pipe(connections.enter_context(Connection(port)), share, workload))
        yield Pump(pipes, workload.record_bytes)
