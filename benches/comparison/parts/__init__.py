"""The parts of the comparison, in the order they run. Their docstrings are their help."""

from collections.abc import Callable

from ..bench import Bench
from . import (
    backlog,
    cleaning,
    client,
    disk,
    footprint,
    groups,
    overload,
    partitions,
    produce,
    restart,
    scale,
    scrape,
    steady,
)

PARTS: dict[str, Callable[[Bench], None]] = {
    "disk": disk.measure,
    "throughput": produce.measure_throughput,
    "latency": produce.measure_latency,
    "shards": produce.measure_shards,
    "partitions": partitions.measure,
    "scrape": scrape.measure,
    "backlog": backlog.measure,
    "cleaning": cleaning.measure,
    "footprint": footprint.measure,
    "restart": restart.measure,
    "overload": overload.measure,
    "scale": scale.measure,
    "groups": groups.measure,
    "client": client.measure,
    "steady": steady.measure,
}
