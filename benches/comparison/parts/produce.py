"""The workloads of ready-made Produce requests."""

import os
import time
from collections.abc import Iterator
from functools import partial

from .. import machine, pump
from ..bench import Bench
from ..results import Figures, Key
from ..ringwake import Limits
from ..wire import TOPIC
from ..workloads import WORKLOADS, Workload


def measure_throughput(bench: Bench) -> None:
    """Producers flat out with acks=all. bulk: 256 kB batches to 4 partitions. small: 100-byte
    records in 16 kB batches to 16. spread: one 1 kB record a batch to 1,000. chatty: 64
    connections with one record in flight each. With -rf3, on three nodes. The time includes a
    final sync, and the CPU is the whole machine's less the sender's."""
    for case, workload, mode in cases(bench):
        if not workload.is_lone:
            bench.measure_each_broker("throughput", case, partial(produce, bench, workload, mode))


def measure_latency(bench: Bench) -> None:
    """lone: one 1 kB record in flight. lone-rf3: the same on three nodes."""
    for case, workload, mode in cases(bench):
        if workload.is_lone:
            bench.measure_each_broker("latency", case, partial(produce, bench, workload, mode))


def measure_shards(bench: Bench) -> None:
    """bulk, small, spread and chatty on Ringwake with one shard, and with two."""
    if not bench.has_ringwake("shards"):
        return
    for case, workload, mode in cases(bench):
        if workload.nodes == 1 and not workload.is_lone:
            for shards, name in ((1, "1 shard"), (2, "2 shards")):
                measurement = partial(produce, bench, workload, mode, "ringwake", shards)
                bench.measure(Key("shards", f"{case}, {name}", "ringwake"), measurement)


def cases(bench: Bench) -> Iterator[tuple[str, Workload, str]]:
    for name in bench.options.workloads:
        for mode in bench.options.modes:
            yield f"{name} {mode}", WORKLOADS[name], mode


def produce(
    bench: Bench, workload: Workload, mode: str, broker: str, shards: int | None = None
) -> Figures:
    most_bytes = bench.options.disk_limit / 2 / workload.nodes
    with bench.cluster(broker, workload.nodes, Limits(shards)) as cluster:
        cluster.create_topic(workload.partitions, mode)
        with pump.connected(cluster, workload) as load, cluster.evicting(TOPIC):
            warm_up = load.run(bench.warm_up_seconds(broker, workload.nodes), most_bytes)
            warm_up.check()
            os.sync()
            start, cpu_before = time.monotonic(), machine.others_cpu_seconds()
            tally = load.run(bench.options.seconds, most_bytes)
            os.sync()  # Writing back what is only cached is part of the work.
            seconds = time.monotonic() - start
            cpu_seconds = machine.others_cpu_seconds() - cpu_before
        tally.check()
        cluster.check_holds(warm_up.records + tally.records)
        resident = max(machine.resident_megabytes(node.process_id) for node in cluster.nodes)
    if workload.is_lone:
        return {"p50 ms": tally.percentile_ms(50), "p99 ms": tally.percentile_ms(99)}
    megabytes = tally.records * workload.record_bytes / 1e6
    return {
        "MB/s": megabytes / seconds,
        "MB per CPU-second": megabytes / max(cpu_seconds, 1 / machine.TICKS_PER_SECOND),
        "p99 ms": tally.percentile_ms(99),
        "resident MB": resident,
    }
