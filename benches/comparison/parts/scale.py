"""Far more partitions than open files."""

import time
from functools import partial

from .. import machine, wire
from ..bench import Bench
from ..cluster import Cluster
from ..process import Failure
from ..results import Figures, Key
from ..ringwake import Limits

OPEN_FILES = 1024
PARTITIONS_IN_REQUEST = 1000
# Before its checksum, a stored batch has the offset and epoch that the broker gave it.
CHECKSUM_AT = 17


def measure(bench: Bench) -> None:
    """Ringwake limited to 1,024 open files: creates --scale-partitions, writes a record to each and
    reads it back, and reads it again after SIGKILL."""
    if bench.has_ringwake("scale"):
        case = f"{bench.options.scale_partitions:,} partitions"
        bench.measure(Key("scale", case, "ringwake"), partial(scale, bench))


def scale(bench: Bench) -> Figures:
    count = bench.options.scale_partitions
    partitions = range(count)
    requests = [
        {index: wire.batch([b"%d" % index]) for index in partitions[first:][:PARTITIONS_IN_REQUEST]}
        for first in partitions[::PARTITIONS_IN_REQUEST]
    ]
    with bench.cluster("ringwake", limits=Limits(open_files=OPEN_FILES)) as cluster:
        start = time.monotonic()
        cluster.create_topic(count, "synced")
        created = time.monotonic()
        with cluster.connect() as connection:
            for batches in requests:
                connection.produce(batches)
        written = time.monotonic()
        return {
            "seconds to create": created - start,
            "seconds to write to all": written - created,
            "seconds to read from all": read_back(cluster, requests),
            "peak resident MB": machine.resident_megabytes(cluster.process_id, peak=True),
            "seconds to serve after a kill": cluster.kill_and_restart(count),
            "seconds to read from all again": read_back(cluster, requests),
        }


def read_back(cluster: Cluster, requests: list[dict[int, bytes]]) -> float:
    start = time.monotonic()
    with cluster.connect() as connection:
        for written in requests:
            unread = dict(written)
            while unread:
                found = {index: data for index, data in connection.fetch(unread).items() if data}
                if not found:
                    raise Failure(f"partition {min(unread)} does not give its record back")
                for index, data in found.items():
                    if data[CHECKSUM_AT:] != unread.pop(index)[CHECKSUM_AT:]:
                        raise Failure(f"partition {index} gives back something else")
    return time.monotonic() - start
