"""Compaction within the memory cap, and what it and retention do to producers."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import xor

from .. import loadgen, machine, space, wire
from ..bench import Bench
from ..cluster import Cluster
from ..process import Failure
from ..results import Figures, Key
from ..ringwake import Limits

BATCH_KEYS = 1000
VALUE_BYTES = 32
# The half of each key that gives way to its batch's number.
PLACEHOLDER = b"<number>"
CHECKSUM_AT, CHECKED_FROM = 17, 21
# By then an idle shard has taken its checkpoint.
LULL_SECONDS = 7
LONGEST_PASS_SECONDS = 600

COMPACT = {"cleanup.policy": "compact", "segment.ms": "1000"}
LIVE_FLAGS = f"--rate=20MB/s --partitions=4 --no-trim --topic-set=segment.bytes={8 << 20}"
RETENTION_FLAGS = f"--topic-set=retention.bytes={16 << 20}"
SECONDS_TO_REACH_LIMIT = 6


def measure(bench: Bench) -> None:
    """Ringwake on one shard with --cleaning-memory: compacts --keys keys that were each written
    twice. Then acknowledgement p99 at 20 MB/s alone, with retention at its limit, and beside the
    same compaction."""
    if bench.has_ringwake("cleaning"):
        case = f"{bench.options.keys:,} keys in {bench.options.cleaning_memory >> 20} MiB"
        bench.measure(Key("cleaning", case, "ringwake"), partial(compact, bench))
        bench.measure(Key("cleaning", "live traffic", "ringwake"), partial(disturb, bench))


def compact(bench: Bench) -> Figures:
    with filled(bench) as (cluster, keys), cluster.connect() as connection:
        start = progressed = time.monotonic()
        connection.set_settings(COMPACT)
        ends: list[int] = []
        while 2 * keys not in ends:
            time.sleep(0.05)
            cluster.check_running()
            if (latest := pass_ends(cluster)) != ends:
                ends, progressed = latest, time.monotonic()
            if time.monotonic() > progressed + LONGEST_PASS_SECONDS:
                raise Failure("the node has logged no pass of the cleaner")
        seconds = time.monotonic() - start
        if (first := int.from_bytes(connection.fetch([0])[0][:8])) != keys:
            raise Failure(f"the first record left is at offset {first:,}, and not at {keys:,}")
        return {
            "seconds": seconds,
            "passes": len(ends),
            "peak resident MB": machine.resident_megabytes(cluster.process_id, peak=True),
        }


def disturb(bench: Bench) -> Figures:
    with filled(bench) as (cluster, keys):

        def p99_ms(flags: str, warm_up: float) -> float:
            flags, seconds = f"{LIVE_FLAGS} {flags}", bench.options.seconds
            run = loadgen.run_against(bench, cluster, "ringwake", flags, seconds, warm_up)
            return loadgen.latency_ms(run["runs"][0], "acknowledgement", "p99")

        alone = p99_ms("", SECONDS_TO_REACH_LIMIT)
        space.settle()
        retaining = p99_ms(RETENTION_FLAGS, SECONDS_TO_REACH_LIMIT)
        space.settle()
        with cluster.connect() as connection:
            connection.set_settings(COMPACT)
        compacting = p99_ms("", 0)
        if 2 * keys in pass_ends(cluster):
            raise Failure("compaction ended too soon; give more --keys or fewer --seconds")
    return {
        "ack p99 ms alone": alone,
        "ack p99 ms with retention": retaining,
        "ack p99 ms beside compaction": compacting,
        "with retention ÷ alone": retaining / alone,
        "beside compaction ÷ alone": compacting / alone,
    }


@contextmanager
def filled(bench: Bench) -> Iterator[tuple[Cluster, int]]:
    """A node with one partition that has each key twice, and the number of keys."""
    batches = -(-bench.options.keys // BATCH_KEYS)
    settings = ("log.retention.check.interval.ms=1000",)
    limits = Limits(shards=1, memory_bytes=bench.options.cleaning_memory, settings=settings)
    with bench.cluster("ringwake", limits=limits) as cluster:
        cluster.create_topic(1, "synced")
        with cluster.connect() as connection:
            connection.set_settings({"segment.bytes": str(128 << 20)})
            for _ in range(2):
                for batch in keyed_batches(batches):
                    connection.produce({0: batch})
        time.sleep(LULL_SECONDS)
        yield cluster, batches * BATCH_KEYS


def keyed_batches(count: int) -> Iterator[bytes]:
    """With distinct keys of 16 bytes. A CRC is too slow to take of each, but it is linear: setting
    a bit of the number changes it in the same way whatever the other bits are."""
    keys = [PLACEHOLDER + index.to_bytes(8) for index in range(BATCH_KEYS)]
    template = wire.batch([bytes(VALUE_BYTES)] * BATCH_KEYS, keys)

    def checked_part(number: int) -> bytes:
        return template[CHECKED_FROM:].replace(PLACEHOLDER, number.to_bytes(len(PLACEHOLDER)))

    of_zero = wire.crc32c(checked_part(0))
    changes = [wire.crc32c(checked_part(1 << bit)) ^ of_zero for bit in range(count.bit_length())]
    for number in range(count):
        crc = reduce(xor, (it for bit, it in enumerate(changes) if number >> bit & 1), of_zero)
        yield template[:CHECKSUM_AT] + crc.to_bytes(4) + checked_part(number)


def pass_ends(cluster: Cluster) -> list[int]:
    """Where each pass of a tenth of a second or more has ended."""
    pattern = rf"compacted {wire.TOPIC}-0 up to offset (\d+)"
    return [int(end) for end in re.findall(pattern, cluster.nodes[0].log.read_text())]
