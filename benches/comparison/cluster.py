"""Broker processes on loopback, and the one topic on them. Subclasses say how to start a node."""

import os
import random
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .connection import HOST, Connection
from .process import Command, Failure, last_lines, running
from .wire import PATIENCE_SECONDS

# Below the ports of outgoing connections, so that none is taken while its node is down.
PORTS = range(12_000, 32_000)


@dataclass
class Node:
    id: int
    directory: Path
    port: int
    peer_port: int
    other_port: int
    process_id: int = 0

    @property
    def log(self) -> Path:
        return self.directory.with_suffix(".log")


def free_ports() -> Iterator[int]:
    for port in random.sample(PORTS, len(PORTS)):
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            continue
        yield port


class Cluster(ABC):
    def __init__(self, directory: Path, node_count: int) -> None:
        ports = free_ports()
        self.nodes = [
            Node(number, directory / f"node-{number}", next(ports), next(ports), next(ports))
            for number in range(1, node_count + 1)
        ]
        self.bootstrap = ",".join(f"{HOST}:{node.port}" for node in self.nodes)
        self.voters = ",".join(f"{node.id}@{HOST}:{node.peer_port}" for node in self.nodes)
        self.processes = ExitStack()
        self.led: dict[int, list[int]] = {}
        """The topic's partitions, by the port of their leader."""

    @abstractmethod
    def command(self, node: Node) -> Command: ...

    @abstractmethod
    def topic_settings(self, mode: str) -> dict[str, str]: ...

    def evicting(self, topic: str, has_readers: bool = False) -> AbstractContextManager[None]:
        """Keeps a topic's older records out of the page cache, if the brokers use it."""
        return nullcontext()

    @property
    def process_id(self) -> int:
        """Of the first node."""
        return self.nodes[0].process_id

    def connect(self) -> Connection:
        return Connection(self.nodes[0].port)

    @contextmanager
    def serving(self) -> Iterator[Self]:
        with self.processes:
            try:
                self.spawn()
                self.wait_until("the nodes know each other", self.is_formed)
                yield self
            except (Failure, OSError) as error:
                self.check_running()  # A node's death explains more than a lost connection does.
                raise Failure(f"{error}{last_lines(self.nodes[0].log.read_text())}") from error
            self.check_running()

    def spawn(self) -> None:
        for node in self.nodes:
            with node.log.open("ab") as log:
                process = running(self.command(node), log.fileno(), log.fileno())
                node.process_id = self.processes.enter_context(process)

    def check_running(self) -> None:
        for node in filter(lambda node: node.process_id, self.nodes):
            if end := os.waitid(os.P_PID, node.process_id, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                said = last_lines(node.log.read_text())
                raise Failure(f"node {node.id} ended with code or signal {end.si_status}{said}")

    def wait_until(self, what: str, holds: Callable[[], bool]) -> None:
        start = time.monotonic()
        while True:
            self.check_running()
            obstacle = ""
            try:
                if holds():
                    return
            except (Failure, OSError) as error:
                obstacle = f": {error}"
            waited = time.monotonic() - start
            if waited > PATIENCE_SECONDS:
                raise Failure(f"gave up waiting until {what}{obstacle}")
            # Often enough to time a quick start, and seldom enough not to slow a long one.
            time.sleep(min(0.005 + waited / 50, 0.2))

    def is_formed(self) -> bool:
        for node in self.nodes:
            with Connection(node.port) as connection:
                if connection.metadata().nodes < len(self.nodes):
                    return False
        return True

    def create_topic(self, partitions: int, mode: str) -> None:
        """With a replica on every node. Returns once all are in sync and every leader answers."""
        replicas = len(self.nodes)
        settings = self.topic_settings(mode) | {"min.insync.replicas": str(min(replicas, 2))}
        with self.connect() as connection:
            connection.create_topic(partitions, replicas, settings)

            def is_ready() -> bool:
                leaders = connection.metadata().leaders
                self.led = {}
                for index, leader in sorted(leaders.items()):
                    self.led.setdefault(self.nodes[leader - 1].port, []).append(index)
                return len(leaders) == partitions and self.count_records() == 0

            self.wait_until("every partition answers", is_ready)

    def count_records(self) -> int:
        records = 0
        for port, partitions in self.led.items():
            with Connection(port) as connection:
                records += connection.count_records(partitions)
        return records

    def count_out_of_sync(self) -> int:
        """The partitions that lack a leader, or a replica in their in-sync set."""
        with self.connect() as connection:
            return sum(map(len, self.led.values())) - len(connection.metadata().leaders)

    def check_holds(self, acknowledged: int) -> None:
        if (stored := self.count_records()) != acknowledged:
            raise Failure(f"{acknowledged:,} records were acknowledged, and {stored:,} are stored")

    def kill_and_restart(self, records: int) -> float:
        """The seconds from starting again after SIGKILL until all the records are on offer."""
        self.processes.close()
        start = time.monotonic()
        self.spawn()
        self.wait_until("every record is back", lambda: self.count_records() == records)
        return time.monotonic() - start
