"""The workloads of ready-made Produce requests."""

import os
import time
from collections.abc import Iterator
from functools import partial

from .. import machine, pump, space
from ..bench import Bench
from ..process import Failure
from ..results import OUT_OF_SYNC, SHORT_WARM_UP, Figures, Key
from ..ringwake import Limits
from ..wire import TOPIC
from ..workloads import WORKLOADS, Workload


def measure_throughput(bench: Bench) -> None:
    """Producers flat out with acks=all. bulk: 256 kB batches to 4 partitions. small: 100-byte
    records in 16 kB batches to 16. spread: one 1 kB record a batch to 1,000. chatty: 64
    connections with one record in flight each. With -rf3, on three nodes. The clock runs until
    the data is on disk. CPU time counts every process and kernel thread but this script."""
    for case, workload, mode in cases(bench):
        if not workload.is_lone:
            compare(bench, "throughput", case, workload, mode)


def measure_latency(bench: Bench) -> None:
    """lone: one 1 kB record in flight. lone-rf3: the same on three nodes."""
    for case, workload, mode in cases(bench):
        if workload.is_lone:
            compare(bench, "latency", case, workload, mode)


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


def compare(bench: Bench, part: str, case: str, workload: Workload, mode: str) -> None:
    for broker in bench.options.brokers:
        bench.measure(Key(part, case, broker), partial(produce, bench, workload, mode, broker))


def produce(
    bench: Bench, workload: Workload, mode: str, broker: str, shards: int | None = None
) -> Figures:
    options, nodes = bench.options, workload.nodes
    cautions: Figures = {}
    with bench.cluster(broker, nodes, Limits(shards)) as cluster:
        cluster.create_topic(workload.partitions, mode)
        with pump.connected(cluster, workload) as load, cluster.evicting(TOPIC):
            warm_up_seconds = bench.warm_up_seconds(broker, nodes)
            warm_at = time.monotonic() + warm_up_seconds
            warm_up = load.run(warm_up_seconds, space.warm_up_bytes(options) / nodes)
            warm_up.check()
            if (lost := warm_at - time.monotonic()) > 0:
                cautions[SHORT_WARM_UP] = lost
            os.sync()
            out_of_sync = cluster.count_out_of_sync() if nodes > 1 else 0
            start, cpu_before = time.monotonic(), machine.others_cpu_seconds()
            tally = load.run(options.seconds, space.measuring_bytes(options) / nodes)
            if nodes > 1:  # At once, since followers catch up when the load ends.
                cautions[OUT_OF_SYNC] = max(out_of_sync, cluster.count_out_of_sync())
            os.sync()  # Writing back what is only cached is part of the work.
            seconds = time.monotonic() - start
            cpu_seconds = machine.others_cpu_seconds() - cpu_before
        tally.check()
        cluster.check_holds(warm_up.records + tally.records)
        resident = max(machine.resident_megabytes(node.process_id) for node in cluster.nodes)
    if workload.is_lone:
        return {"p50 ms": tally.percentile_ms(50), "p99 ms": tally.percentile_ms(99), **cautions}
    if cpu_seconds <= 0:
        raise Failure("the run was too short for the kernel to count its CPU time")
    megabytes = tally.records * workload.record_bytes / 1e6
    return {
        "MB/s": megabytes / seconds,
        "MB per CPU-second": megabytes / cpu_seconds,
        "p99 ms": tally.percentile_ms(99),
        "resident MB": resident,
        **cautions,
    }
