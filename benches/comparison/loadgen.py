"""Runs ringwake-loadgen against a cluster, and picks figures out of its results."""

import json
from typing import Any

from .bench import Bench
from .cluster import Cluster
from .process import Failure, run
from .wire import PATIENCE_SECONDS

Json = dict[str, Any]


def run_against(
    bench: Bench,
    cluster: Cluster,
    broker: str,
    flags: str,
    seconds: float,
    least_warm_up: float = 0,
) -> Json:
    """Fails unless the audit passes."""
    warm_up = max(bench.warm_up_seconds(broker), least_warm_up)
    settings = cluster.topic_settings(bench.usual_mode(broker))
    arguments = [
        f"--bootstrap={cluster.bootstrap}",
        f"--warm-up={round(warm_up * 1000)}ms",
        f"--duration={round(seconds * 1000)}ms",
        f"--timeout={PATIENCE_SECONDS}s",
        *(f"--topic-set={name}={value}" for name, value in settings.items()),
        *flags.split(),
    ]
    results: Json = json.loads(run([bench.programs.loadgen, "run", "--json=-", *arguments]).output)
    return results


def megabytes_per_second(throughput: Json) -> float:
    return float(throughput["bytes_per_second"]) / 1e6


def latency_ms(of_run: Json, kind: str, percentile: str) -> float:
    if unsent := of_run["unsent_records"]:
        raise Failure(f"the rate was too high: {unsent:,} records were never sent")
    if not (latency := of_run["latency"][kind]):
        raise Failure("no record fell due in the measured time")
    return float(latency[f"{percentile.replace('.', '_')}_us"]) / 1000
