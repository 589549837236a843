"""What every part works with: the options, fresh clusters, and a place for its figures."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from . import space
from .cluster import Cluster
from .kafka import Kafka
from .options import Options
from .process import Failure
from .programs import Programs
from .results import Figures, Key, Results
from .ringwake import Limits, Ringwake
from .tables import number

T = TypeVar("T")


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass
class Bench:
    options: Options
    programs: Programs
    results: Results
    scratch: Path
    started: float = field(default_factory=time.monotonic)

    def attempt(self, key: Key, measurement: Callable[[], T]) -> T | None:
        """Shows progress. A failure is recorded, and the comparison goes on."""
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        note(f"[{minutes:2}:{seconds:02}] {key.part}: {key.case}, {key.subject}")
        self.results.failures.pop(key, None)
        try:
            return measurement()
        except (Failure, OSError) as error:
            note(f"        FAILED: {error}")
            self.results.record_failure(key, str(error))
            return None

    def record(self, key: Key, figures: Figures) -> None:
        note(" " * 8 + ", ".join(f"{name} {number(value)}" for name, value in figures.items()))
        self.results.record(key, figures)

    def measure(self, key: Key, measurement: Callable[[], Figures]) -> Figures:
        """Records the figures and returns them, or none after a failure."""
        if figures := self.attempt(key, measurement):
            self.record(key, figures)
        return figures or {}

    def measure_cases(self, key: Key, measurement: Callable[[], dict[str, Figures]]) -> None:
        """For one run that gives the figures of several cases. `key` names the run."""
        for case, figures in (self.attempt(key, measurement) or {}).items():
            self.record(key._replace(case=case), figures)

    def measure_each_broker(
        self, part: str, case: str, measurement: Callable[[str], Figures]
    ) -> list[Figures]:
        """For measurements in each broker's usual mode."""
        return [
            self.measure(Key(part, case, self.subject(broker)), partial(measurement, broker))
            for broker in self.options.brokers
        ]

    def skip(self, what: str, reason: str) -> None:
        note(f"Skipping {what}: {reason}")

    def has_ringwake(self, part: str) -> bool:
        if "ringwake" not in self.options.brokers:
            self.skip(part, "it measures only Ringwake")
        return "ringwake" in self.options.brokers

    def usual_mode(self, broker: str) -> str:
        return self.options.kafka_mode if broker == "kafka" else "synced"

    def subject(self, broker: str) -> str:
        """Names a broker in its usual mode, which only for Kafka is a choice."""
        return f"kafka {self.options.kafka_mode}" if broker == "kafka" else broker

    def warm_up_seconds(self, broker: str, nodes: int = 1) -> float:
        return self.options.jvm_warm_up * nodes if broker == "kafka" else self.options.warm_up

    @contextmanager
    def cluster(
        self, broker: str, nodes: int = 1, limits: Limits | None = None, trimmed: bool = False
    ) -> Iterator[Cluster]:
        """`limits` are for Ringwake. `trimmed` makes Kafka free trimmed records promptly."""
        with ExitStack() as afterwards:
            afterwards.callback(space.settle)
            name = afterwards.enter_context(tempfile.TemporaryDirectory(dir=self.scratch))
            cluster: Cluster
            if broker == "kafka" and self.options.kafka_home:
                cluster = Kafka(Path(name), nodes, self.options.kafka_home, trimmed)
            else:
                limits = limits or Limits()
                limits = replace(limits, shards=limits.shards or self.options.shards)
                cluster = Ringwake(Path(name), nodes, self.programs.ringwake, limits)
            with cluster.serving():
                yield cluster
