"""Readers that are far behind, and what they do to those that are not."""

from functools import partial

from .. import loadgen, space
from ..bench import Bench
from ..results import Figures, Key
from ..wire import TOPIC

WARM_UP_FLAGS = "--rate=50MB/s"


def measure(bench: Bench) -> None:
    """A cold backlog drained alone and beside 20 MB/s of live traffic: the load generator's backlog
    scenario. The backlog exceeds Ringwake's 1 GiB, and leaves Kafka's page cache a second after it
    is read."""
    for broker in bench.options.brokers:
        key = Key("backlog", "all steps", bench.subject(broker))
        bench.measure_cases(key, partial(drain, bench, broker))


def drain(bench: Bench, broker: str) -> dict[str, Figures]:
    flags = f"--scenario=backlog --backlog-size={bench.options.backlog_size} --topic={TOPIC}"
    with bench.cluster(broker, trimmed=True) as cluster:
        # The scenario times its first drain, which must not be a JVM's first Fetch.
        loadgen.run_against(bench, cluster, broker, WARM_UP_FLAGS, seconds=1)
        space.settle()
        with cluster.evicting(f"{TOPIC}-backlog", has_readers=True):
            results = loadgen.run_against(bench, cluster, broker, flags, bench.options.seconds)
    alone, beside = results["runs"]
    return {
        "drain alone": {"MB/s": loadgen.megabytes_per_second(results["backlog"]["drain_alone"])},
        "live alone": live_latency(alone),
        "together": {"drained MB/s": loadgen.megabytes_per_second(beside["drained"])}
        | live_latency(beside),
    }


def live_latency(run: loadgen.Json) -> Figures:
    return {
        "ack p99 ms": loadgen.latency_ms(run, "acknowledgement", "p99"),
        "end-to-end p99 ms": loadgen.latency_ms(run, "end_to_end", "p99"),
    }
