"""What a scrape of /metrics costs producers."""

import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection

from .. import loadgen
from ..bench import Bench
from ..connection import HOST
from ..process import Failure
from ..results import Figures, Key
from ..wire import PATIENCE_SECONDS
from .partitions import LEAST_WARM_UP_SECONDS

PARTITIONS = 10_000
# Prometheus's usual 15 s would leave too few records beside a scrape to reach the 99th percentile.
INTERVAL_SECONDS = 1


def measure(bench: Bench) -> None:
    """Ringwake's acknowledgement latency at 5 MB/s over 10,000 partitions, alone and with all of
    /metrics read every second."""
    if bench.has_ringwake("scrape"):
        for case in ("alone", "scraped"):
            bench.measure(Key("scrape", case, "ringwake"), partial(run, bench, case == "scraped"))


def run(bench: Bench, is_scraped: bool) -> Figures:
    flags = f"--scenario=many-partitions --partitions={PARTITIONS}"
    of_scrapes: Figures = {}
    with bench.cluster("ringwake") as cluster, ExitStack() as meanwhile:
        if is_scraped:
            of_scrapes = meanwhile.enter_context(scraping(cluster.nodes[0].other_port))
        results = loadgen.run_against(
            bench, cluster, "ringwake", flags, bench.options.seconds, LEAST_WARM_UP_SECONDS
        )
    latency = partial(loadgen.latency_ms, results["runs"][0], "acknowledgement")
    return {f"ack {name} ms": latency(name) for name in ("p50", "p99", "p99.9")} | of_scrapes


@contextmanager
def scraping(port: int) -> Iterator[Figures]:
    """Gives figures that are filled in afterwards."""
    figures: Figures = {}
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        scrapes = pool.submit(scrape_until, port, done)
        try:
            yield figures
        finally:
            done.set()
    if not (whole := scrapes.result()):
        raise Failure(f"no scrape listed {PARTITIONS:,} partitions")
    figures["median scrape ms"] = statistics.median(seconds for seconds, _ in whole) * 1000
    figures["scrape MB"] = max(size for _, size in whole) / 1e6


def scrape_until(port: int, done: threading.Event) -> list[tuple[float, int]]:
    """The seconds and bytes of each scrape that had all the partitions."""
    whole = []
    with closing(HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)) as connection:
        while not done.wait(INTERVAL_SECONDS):
            start = time.monotonic()
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            body = response.read()
            seconds = time.monotonic() - start
            if response.status != 200:
                raise Failure(f"/metrics answered {response.status}: {body[:200]!r}")
            if body.count(b"\nringwake_partition_high_watermark{") >= PARTITIONS:
                whole.append((seconds, len(body)))
    return whole
