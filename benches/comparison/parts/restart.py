"""Recovery with a large log."""

from functools import partial

from .. import pump
from ..bench import Bench
from ..results import Figures
from ..workloads import WORKLOADS


def measure(bench: Bench) -> None:
    """Stores --stored-size with bulk, sends SIGKILL at once, and times the node until it offers
    every record again."""
    case = f"{bench.options.stored_size / 1e9:g} GB stored"
    bench.measure_each_broker("restart", case, partial(restart, bench))


def restart(bench: Bench, broker: str) -> Figures:
    bulk = WORKLOADS["bulk"]
    with bench.cluster(broker) as cluster:
        cluster.create_topic(bulk.partitions, bench.usual_mode(broker))
        with pump.connected(cluster, bulk) as load:
            tally = load.run(most_bytes=bench.options.stored_size)
        tally.check()
        seconds = cluster.kill_and_restart(tally.records)
        with pump.connected(cluster, bulk) as load:
            load.run(most_bytes=1).check()  # It must take writes again too.
    return {"seconds to serve after a kill": seconds}
