"""What a scrape of /metrics costs producers.

Seconds with and without a scrape alternate in one run, so that the machine's moods touch both.
"""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

from .. import pump, wire
from ..bench import Bench
from ..cluster import Cluster
from ..connection import HOST
from ..process import Failure
from ..results import Figures, Key
from .group_requests import commit, has_loaded

PARTITIONS = 10_000
REQUESTS_PER_SECOND = 500
BATCHES_IN_REQUEST = 10
RECORD_BYTES = 1000
PAIRS_OF_SECONDS = 40
# Those of a second's first 50 ms, which is when its scrape runs.
EARLY_REQUESTS = 25
# Each partition has had its first record by then.
WARM_UP_SECONDS = 4
LISTED = (b"\nringwake_partition_high_watermark{", b"\nringwake_group_partition_lag{")


def measure(bench: Bench) -> None:
    """Ringwake's acknowledgement latency at 5 MB/s over 10,000 partitions, on all of which a group
    has offsets. In every other second, all of /metrics is read."""
    if bench.has_ringwake("scrape"):
        bench.measure_cases(Key("scrape", "both cases", "ringwake"), partial(alternate, bench))


class Producer:
    """Goes round the partitions at a fixed rate."""

    def __init__(self, cluster: Cluster) -> None:
        self.connection = cluster.connect()
        batch = pump.random_batch(1, RECORD_BYTES)
        self.requests = itertools.cycle(
            [
                wire.produce(dict.fromkeys(range(first, first + BATCHES_IN_REQUEST), batch))
                for first in range(0, PARTITIONS, BATCHES_IN_REQUEST)
            ]
        )

    def run_for_a_second(self) -> pump.Tally:
        """Times each request from when it was due, so a stall counts for all that it delays."""
        tally, start = pump.Tally(), time.monotonic()
        for number in range(REQUESTS_PER_SECOND):
            due = start + number / REQUESTS_PER_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            reply = self.connection.ask(next(self.requests))
            tally.round_trips.append(time.monotonic() - due)
            reply.check_produced()
        return tally


def alternate(bench: Bench) -> dict[str, Figures]:
    alone, scraped, scrape_seconds = [], [], []
    with bench.cluster("ringwake") as cluster:
        create_topic_and_group(cluster)
        producer = Producer(cluster)
        http = HTTPConnection(HOST, cluster.nodes[0].other_port, timeout=wire.PATIENCE_SECONDS)
        with producer.connection, closing(http), ThreadPoolExecutor(1) as meanwhile:
            for _ in range(WARM_UP_SECONDS):
                producer.run_for_a_second()
            for _ in range(PAIRS_OF_SECONDS):
                alone.append(producer.run_for_a_second())
                scraping = meanwhile.submit(scrape, http)
                scraped.append(producer.run_for_a_second())
                seconds, text = scraping.result()
                scrape_seconds.append(seconds)
                if any(text.count(series) < PARTITIONS for series in LISTED):
                    raise Failure(f"a scrape did not list {PARTITIONS:,} partitions and their lag")
    of_scrapes = {
        "median scrape ms": statistics.median(scrape_seconds) * 1000,
        "scrape MB": len(text) / 1e6,
    }
    return {"alone": latency(alone), "scraped": latency(scraped) | of_scrapes}


def create_topic_and_group(cluster: Cluster) -> None:
    cluster.create_topic(PARTITIONS, "synced")
    cluster.wait_until("there is a coordinator", partial(has_loaded, cluster))
    with cluster.connect() as connection:
        list(connection.ask(commit("lagging", dict.fromkeys(range(PARTITIONS), 0))).partitions())


def scrape(http: HTTPConnection) -> tuple[float, bytes]:
    """Gives the seconds that it took, and the text."""
    start = time.monotonic()
    http.request("GET", "/metrics")
    response = http.getresponse()
    text = response.read()
    if response.status != 200:
        raise Failure(f"/metrics answered {response.status}: {text[:200]!r}")
    return time.monotonic() - start, text


def latency(seconds: list[pump.Tally]) -> Figures:
    whole = pump.Tally(round_trips=[each for second in seconds for each in second.round_trips])
    early = [each for second in seconds for each in second.round_trips[:EARLY_REQUESTS]]
    return {
        "ack p50 ms": whole.percentile_ms(50),
        "ack p90 ms of the first 50 ms": pump.Tally(round_trips=early).percentile_ms(90),
        "ack p99 ms": whole.percentile_ms(99),
        "ack p99 ms of the median second": statistics.median(
            second.percentile_ms(99) for second in seconds
        ),
    }
