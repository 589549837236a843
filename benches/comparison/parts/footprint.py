"""What a node costs while it does nothing."""

import time
from functools import partial

from .. import machine, wire
from ..bench import Bench
from ..results import Figures

PARTITIONS = 1000
# By then either broker has stored what it was sent.
SETTLING_SECONDS = 20


def measure(bench: Bench) -> None:
    """Writes a record to each of 1,000 partitions and leaves the broker alone. Reports what it
    then uses, and how soon it serves again after SIGKILL."""
    bench.measure_each_broker("footprint", f"{PARTITIONS:,} idle partitions", partial(idle, bench))


def idle(bench: Bench, broker: str) -> Figures:
    with bench.cluster(broker) as cluster:
        cluster.create_topic(PARTITIONS, bench.usual_mode(broker))
        with cluster.connect() as connection:
            for partition in range(PARTITIONS):
                connection.produce({partition: wire.batch([b"idle"])})
        time.sleep(SETTLING_SECONDS)
        cpu_before = machine.cpu_seconds(cluster.process_id)
        time.sleep(bench.options.seconds)
        cpu_seconds = machine.cpu_seconds(cluster.process_id) - cpu_before
        return {
            "resident MB": machine.resident_megabytes(cluster.process_id),
            "% of a core": 100 * cpu_seconds / bench.options.seconds,
            "seconds to serve after a kill": cluster.kill_and_restart(PARTITIONS),
        }
