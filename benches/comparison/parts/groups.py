"""The group coordinator: how soon members settle, and how fast commits are taken and loaded."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .. import space
from ..bench import Bench
from ..cluster import Cluster, Node
from ..kafka import Kafka
from ..results import Figures
from ..ringwake import Limits
from . import group_commits, group_requests, group_settling

# One partition holds every group, and no compaction spares the coordinator any of the commits.
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "log.cleaner.enable": "false",
}
# In Kafka 3.9 this also replaces the coordinator with a preview, so only settling uses it.
KAFKA_KIP_848 = {"group.coordinator.rebalance.protocols": "classic,consumer"}


class CoordinatingKafka(Kafka):
    def __init__(self, directory: Path, home: Path, extra: dict[str, str]) -> None:
        super().__init__(directory, 1, home, trimmed=False)
        self.extra = extra

    def properties(self, node: Node) -> dict[str, object]:
        return {**super().properties(node), **SETTINGS, **self.extra}


def measure(bench: Bench) -> None:
    """Times --group-members KIP-848 members, with ten partitions each, until they settle after one
    leaves or joins. Then writes --commits offsets to one coordinator, and times it loading them
    after SIGKILL."""
    members, commits = bench.options.group_members, bench.options.commits
    case = f"{members:,} members, {members * group_settling.PARTITIONS_EACH:,} partitions"
    settling = partial(group_settling.measure, members)
    bench.measure_each_broker("groups", case, partial(on_one_node, bench, settling, KAFKA_KIP_848))
    for in_request in (1, group_commits.PARTITIONS):
        case = f"{commits:,} commits, {in_request} a request"
        committing = partial(group_commits.measure, commits, in_request)
        bench.measure_each_broker("groups", case, partial(on_one_node, bench, committing, {}))


def on_one_node(
    bench: Bench,
    measurement: Callable[[Cluster], Figures],
    kafka_settings: dict[str, str],
    broker: str,
) -> Figures:
    if broker == "kafka" and (home := bench.options.kafka_home):
        node = serving_kafka(bench, home, kafka_settings)
    else:
        settings = tuple(f"{name}={value}" for name, value in SETTINGS.items())
        node = bench.cluster(broker, limits=Limits(settings=settings))
    with node as cluster:
        cluster.wait_until("there is a coordinator", partial(group_requests.has_loaded, cluster))
        return measurement(cluster)


@contextmanager
def serving_kafka(bench: Bench, home: Path, settings: dict[str, str]) -> Iterator[Cluster]:
    if bench.options.kafka_mode == "synced":
        settings = settings | {"log.flush.interval.messages": "1"}
    with (
        tempfile.TemporaryDirectory(dir=bench.scratch) as name,
        CoordinatingKafka(Path(name), home, settings).serving() as cluster,
    ):
        yield cluster
    space.settle()
