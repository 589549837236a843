"""Starts Apache Kafka in KRaft mode, with its defaults except where they would be unfair to it."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from . import page_cache
from .cluster import Cluster, Node
from .connection import HOST
from .process import Command, run

CLUSTER_ID = "cmluZ3dha2UtY29tcGFyZQ"
TUNING = {
    # The kernel's own sizing is faster than Kafka's fixed 100 KiB.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "replica.socket.receive.buffer.bytes": -1,
}
# By default trimmed segments stay for minutes, which would fill the disk.
PROMPT_DELETION = {
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 2000,
    "log.segment.delete.delay.ms": 1000,
}
EVICTED_PARTITIONS = 20


def version(home: Path) -> str:
    jars = home.glob("libs/kafka-clients-*.jar")
    return next((jar.stem.removeprefix("kafka-clients-") for jar in jars), f"in {home}")


class Kafka(Cluster):
    def __init__(self, directory: Path, node_count: int, home: Path, trimmed: bool) -> None:
        super().__init__(directory, node_count)
        self.scripts = home / "bin"
        self.settings = TUNING | (PROMPT_DELETION if trimmed else {})
        self.templates = directory.parent

    def topic_settings(self, mode: str) -> dict[str, str]:
        return {"flush.messages": "1"} if mode == "synced" else {}

    def command(self, node: Node) -> Command:
        properties = node.directory.with_suffix(".properties")
        logs = f"LOG_DIR={node.directory.with_suffix('.logs')}"
        if not node.directory.exists():
            lines = (f"{name}={value}\n" for name, value in self.properties(node).items())
            properties.write_text("".join(lines))
            # Formatting starts a JVM, so each node id is formatted once and copied from then on.
            template = self.templates / f"kafka-formatted-{node.id}"
            if not template.exists():
                storage = self.scripts / "kafka-storage.sh"
                run(["env", logs, storage, "format", "-t", CLUSTER_ID, "-c", properties])
                node.directory.rename(template)
            shutil.copytree(template, node.directory)
        # Any value here replaces the script's own, which would open a port for JMX.
        no_jmx = "KAFKA_JMX_OPTS=-Djava.net.preferIPv4Stack=true"
        return ["env", logs, no_jmx, self.scripts / "kafka-server-start.sh", properties]

    def properties(self, node: Node) -> dict[str, object]:
        offered = f"CLIENTS://{HOST}:{node.port},REPLICAS://{HOST}:{node.other_port}"
        protocols = (f"{name}:PLAINTEXT" for name in ("CLIENTS", "REPLICAS", "QUORUM"))
        return {
            "node.id": node.id,
            "log.dirs": node.directory,
            "process.roles": "controller,broker",
            "controller.quorum.voters": self.voters,
            "advertised.listeners": offered,
            "listeners": f"{offered},QUORUM://{HOST}:{node.peer_port}",
            "listener.security.protocol.map": ",".join(protocols),
            "controller.listener.names": "QUORUM",
            "inter.broker.listener.name": "REPLICAS",
            **self.settings,
        }

    def evicting(self, topic: str, has_readers: bool = False) -> AbstractContextManager[None]:
        """Besides making a backlog cold, this helps Kafka's writes under a hypervisor, where the
        first touch of a page costs far more than reusing one."""
        names = [f"{topic}-{index}" for index in range(EVICTED_PARTITIONS)]
        directories = [node.directory / name for node in self.nodes for name in names]
        return page_cache.evicting(directories, has_readers)
