"""Starts Ringwake."""

from dataclasses import dataclass
from pathlib import Path

from .cluster import Cluster, Node
from .connection import HOST
from .machine import CORES
from .process import Command


@dataclass(frozen=True)
class Limits:
    """What each node may use."""

    shards: int | None = None
    memory_bytes: int = 1 << 30
    open_files: int | None = None
    settings: tuple[str, ...] = ()
    """Each as NAME=VALUE."""


class Ringwake(Cluster):
    def __init__(self, directory: Path, node_count: int, program: Path, limits: Limits) -> None:
        super().__init__(directory, node_count)
        self.program = program
        self.limits = limits

    def topic_settings(self, mode: str) -> dict[str, str]:
        return {"write.caching": "true"} if mode == "cached" else {}

    def command(self, node: Node) -> Command:
        flags = [
            f"--data-dir={node.directory}",
            f"--node-id={node.id}",
            f"--listen={HOST}:{node.port}",
            f"--http-listen={HOST}:{node.other_port}",
            f"--shards={self.limits.shards or max(CORES // len(self.nodes), 1)}",
            f"--memory={self.limits.memory_bytes}",
            *(f"--set={setting}" for setting in self.limits.settings),
        ]
        if len(self.nodes) > 1:
            flags += [f"--peer-listen={HOST}:{node.peer_port}", f"--voters={self.voters}"]
        files = self.limits.open_files
        limiter = ["prlimit", f"--nofile={files}:{files}"] if files else []
        return [*limiter, self.program, "start", *flags]
