"""What a partition costs in latency."""

from functools import partial

from .. import loadgen
from ..bench import Bench
from ..results import Figures

# At the scenario's rate, each of 10,000 partitions has had its first record by then.
LEAST_WARM_UP_SECONDS = 3


def measure(bench: Bench) -> None:
    """Acknowledgement latency at the same 5 MB/s over more and more partitions: the load
    generator's many-partitions scenario."""
    for count in bench.options.partition_counts:
        case = f"{count:,} partition{'s' if count > 1 else ''}"
        bench.measure_each_broker("partitions", case, partial(acknowledge, bench, count))


def acknowledge(bench: Bench, count: int, broker: str) -> Figures:
    options = bench.options
    flags = f"--scenario=many-partitions --partitions={count} --consumers={options.consumers}"
    with bench.cluster(broker) as cluster:
        results = loadgen.run_against(
            bench, cluster, broker, flags, options.seconds, LEAST_WARM_UP_SECONDS
        )
    return {
        f"ack {percentile} ms": loadgen.latency_ms(
            results["runs"][0], "acknowledgement", percentile
        )
        for percentile in ("p50", "p99")
    }
