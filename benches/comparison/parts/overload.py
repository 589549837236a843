"""More demand than the memory cap has room for."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from .. import machine, pump, space, wire
from ..bench import Bench
from ..results import Figures, Key
from ..ringwake import Limits
from ..workloads import Workload

MEMORY_BYTES = 256 << 20
WORKLOAD = Workload(partitions=16, batch_records=256, requests_in_flight=2)
STALLED_READERS = 50
FETCHES_OF_EACH = 4
FETCH_BYTES = 50 << 20


def measure(bench: Bench) -> None:
    """Ringwake with --memory 256MiB. Each of --connections keeps two 256 kB requests in flight:
    alone, and then with 50 readers that ask for 50 MiB four times and never read. The part fails if
    any producer gets an error."""
    if bench.has_ringwake("overload"):
        for readers in (0, STALLED_READERS):
            case = f"{bench.options.connections:,} producers, {readers} stalled readers"
            bench.measure(Key("overload", case, "ringwake"), partial(overload, bench, readers))


def overload(bench: Bench, readers: int) -> Figures:
    workload = replace(WORKLOAD, node_connections=bench.options.connections)
    limits = Limits(memory_bytes=MEMORY_BYTES)
    with bench.cluster("ringwake", limits=limits) as cluster, ExitStack() as stalled:
        cluster.create_topic(workload.partitions, "synced")
        # More than the cache holds, so that there is something to fetch and it needs new memory.
        with pump.connected(cluster, replace(WORKLOAD, node_connections=16)) as load:
            stored = load.run(most_bytes=2 * MEMORY_BYTES)
        stored.check()
        for _ in range(readers):
            fetches = wire.fetch(range(workload.partitions), FETCH_BYTES) * FETCHES_OF_EACH
            stalled.enter_context(cluster.connect()).socket.sendall(fetches)
        with pump.connected(cluster, workload) as load:
            start = time.monotonic()
            tally = load.run(bench.options.seconds, space.measuring_bytes(bench.options))
            seconds = time.monotonic() - start
        tally.check()
        cluster.check_holds(stored.records + tally.records)
        peak = machine.resident_megabytes(cluster.process_id, peak=True)
    return {
        "peak resident MB": peak,
        "peak ÷ cap": peak * 1e6 / MEMORY_BYTES,
        "MB/s": tally.records * workload.record_bytes / 1e6 / seconds,
        "p99 ms": tally.percentile_ms(99),
        "longest wait ms": tally.percentile_ms(100),
    }
