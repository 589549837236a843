"""Latency over a long run, through checkpoints, segment rolls and deletions."""

from functools import partial

from .. import loadgen, machine
from ..bench import Bench
from ..results import Figures

# Room enough that producers never wait for a trim.
FLAGS = "--max-backlog=4GiB"


def measure(bench: Bench) -> None:
    """Finds each broker's peak with the load generator, then holds both at half of the lower peak
    for --minutes and reports end-to-end latency. Records are trimmed once they are read."""
    rate = bench.options.steady_rate
    if not rate:
        peaks = bench.measure_each_broker("steady", "peak", partial(find_peak, bench))
        if not all(peaks):
            return bench.skip("the steady run", "a peak is unknown; --steady-rate sets a rate")
        rate = round(min(peak["MB/s"] for peak in peaks) * 1e6 / 2)
    case = f"{bench.options.minutes:g} minutes at {rate / 1e6:.4g} MB/s"
    bench.measure_each_broker("steady", case, partial(hold, bench, rate))


def find_peak(bench: Bench, broker: str) -> Figures:
    with bench.cluster(broker, trimmed=True) as cluster:
        run = loadgen.run_against(bench, cluster, broker, FLAGS, bench.options.seconds)["runs"][0]
    return {
        "MB/s": min(loadgen.megabytes_per_second(run[side]) for side in ("produced", "consumed"))
    }


def hold(bench: Bench, rate: int, broker: str) -> Figures:
    flags, seconds = f"{FLAGS} --rate={rate}B/s", bench.options.minutes * 60
    with bench.cluster(broker, trimmed=True) as cluster:
        run = loadgen.run_against(bench, cluster, broker, flags, seconds)["runs"][0]
        resident = machine.resident_megabytes(cluster.process_id, peak=True)
    latency = partial(loadgen.latency_ms, run, "end_to_end")
    return {
        "MB/s": loadgen.megabytes_per_second(run["consumed"]),
        **{f"end-to-end {name} ms": latency(name) for name in ("p50", "p99", "p99.9", "max")},
        "p99.9 ÷ p99": latency("p99.9") / latency("p99"),
        "peak resident MB": resident,
    }
