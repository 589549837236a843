"""Readers that are far behind, and what they do to those that are not."""

from functools import partial

from .. import loadgen
from ..bench import Bench
from ..results import Figures, Key
from ..wire import TOPIC


def measure(bench: Bench) -> None:
    """A cold backlog drained alone and beside 20 MB/s of live traffic: the load generator's backlog
    scenario. The backlog is kept out of Kafka's page cache, and exceeds Ringwake's 1 GiB."""
    for broker in bench.options.brokers:
        cases = bench.attempt(Key("backlog", "all steps", broker), partial(drain, bench, broker))
        for case, figures in (cases or {}).items():
            bench.record(Key("backlog", case, broker), figures)


def drain(bench: Bench, broker: str) -> dict[str, Figures]:
    flags = f"--scenario=backlog --backlog-size={bench.options.backlog_size} --topic={TOPIC}"
    with bench.cluster(broker) as cluster, cluster.evicting(f"{TOPIC}-backlog"):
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
