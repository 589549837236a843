"""What a record costs the application that sends or receives it."""

from functools import partial
from pathlib import Path

from ..bench import Bench
from ..process import Failure, run
from ..results import Figures, Key
from ..wire import TOPIC

SOURCE = Path(__file__).parents[1] / "clients/librdkafka.c"
PARTITIONS = 4


def measure(bench: Bench) -> None:
    """100-byte records per CPU-second of the client's process: Ringwake's Rust client against
    librdkafka, with the same acks, idempotence, linger, batch size and checksums."""
    if not bench.has_ringwake("client"):
        return
    programs = {"ringwake": bench.programs.client}
    peer = bench.scratch / "librdkafka-cost"
    try:
        run(["cc", "-O2", "-std=gnu2x", "-o", peer, SOURCE, "-lrdkafka"])
        bench.results.versions["librdkafka"] = run([peer, "version"]).output.strip()
        programs["librdkafka"] = peer
    except (Failure, OSError) as error:
        bench.skip("librdkafka", f"it needs a C compiler and librdkafka-dev: {error}")
    for name, program in programs.items():
        bench.measure(Key("client", "100-byte records", name), partial(cost, bench, program))


def cost(bench: Bench, program: Path) -> Figures:
    records = bench.options.client_records
    with bench.cluster("ringwake") as cluster:
        cluster.create_topic(PARTITIONS, "synced")
        arguments = [cluster.bootstrap, TOPIC, str(PARTITIONS), str(records)]
        producer = run([program, "produce", *arguments])
        cluster.check_holds(records)
        consumer = run([program, "consume", *arguments])
    return {
        "produced per CPU-second": records / producer.cpu_seconds,
        "consumed per CPU-second": records / consumer.cpu_seconds,
    }
