"""The command line."""

import argparse
import os
import re
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from .workloads import MODES, WORKLOADS

REPOSITORY = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
BYTES = {"": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}

DESCRIPTION = """\
Measures Ringwake, beside Apache Kafka if KAFKA_HOME is set, and prints Markdown tables.
Each figure comes from brokers started for it alone. Keep the machine idle meanwhile."""

EXAMPLES = """\
examples:
  benches/compare
  benches/compare throughput --workloads bulk,spread --modes synced
  benches/compare steady --minutes 2 --append

Exit codes: 0 done, 1 something failed, 2 bad options, 130 interrupted."""


class Options(argparse.Namespace):
    parts: list[str]
    brokers: list[str]
    workloads: list[str]
    modes: list[str]
    seconds: float
    warm_up: float
    jvm_warm_up: float
    shards: int | None
    kafka_mode: str
    data_dir: Path
    disk_limit: int
    json: Path
    append: bool
    show: bool
    kafka_home: Path | None
    ringwake_bin: Path | None
    loadgen_bin: Path | None
    client_bin: Path | None
    fio_size: int
    partition_counts: list[int]
    consumers: int
    minutes: float
    steady_rate: int | None
    backlog_size: int
    keys: int
    cleaning_memory: int
    stored_size: int
    connections: int
    scale_partitions: int
    client_records: int
    group_members: int
    commits: int


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)(\w*)", text)
    if not match or match[2] not in BYTES:
        raise argparse.ArgumentTypeError("expected a size such as 500MB or 4GiB")
    return int(match[1]) * BYTES[match[2]]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def counts(text: str) -> list[int]:
    return [count(item) for item in text.split(",")]


def span(text: str) -> float:
    if not 0.001 <= float(text) <= 86_400:
        raise argparse.ArgumentTypeError("expected from 0.001 to 86400")
    return float(text)


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"expected some of {','.join(known)}")
        return text.split(",")

    return names


# Each is a flag, its type, its value's name, its default and its help.
Flag = tuple[str, Callable[[str], object], str, str | None, str]

# fmt: off
FLAGS: dict[str, list[Flag]] = {
    "what to measure": [
        ("--brokers", some_of(["ringwake", "kafka"]), "A,B", None,
         "ringwake, kafka or both (default: both if there is a Kafka)"),
        ("--workloads", some_of(list(WORKLOADS)), "A,B", ",".join(WORKLOADS),
         "those of throughput, latency and shards to run"),
        ("--modes", some_of(MODES), "A,B", ",".join(MODES),
         "of the same parts: acknowledge after a sync, or before it"),
        ("--kafka-mode", str, "MODE", "cached",
         "Kafka's mode in the other parts, where Ringwake is synced"),
        ("--seconds", span, "N", "10", "how long to measure each figure"),
        ("--warm-up", span, "SECONDS", "3", "load before that on Ringwake"),
        ("--jvm-warm-up", span, "SECONDS", "20", "load before that on Kafka, for each node"),
        ("--shards", count, "N", None, "of each Ringwake node (default: the cores among the nodes)"),
    ],
    "single parts": [
        ("--fio-size", size, "SIZE", "16GiB", "disk: how much to write and read"),
        ("--partition-counts", counts, "A,B", "1,1000,10000", "partitions: the counts to compare"),
        ("--consumers", int, "0|1", "1", "partitions: whether the records are read meanwhile"),
        ("--minutes", span, "N", "10", "steady: how long each broker runs"),
        ("--steady-rate", size, "SIZE", None,
         "steady: bytes a second (default: half of the slower broker's peak)"),
        ("--backlog-size", size, "SIZE", "8GiB", "backlog: how much to store"),
        ("--keys", count, "N", "10000000", "cleaning: distinct keys, a million or more"),
        ("--cleaning-memory", size, "SIZE", "512MiB", "cleaning: the node's --memory"),
        ("--stored-size", size, "SIZE", "20GB", "restart: how much to store"),
        ("--connections", count, "N", "1000", "overload: producing connections"),
        ("--scale-partitions", count, "N", "50000", "scale: partitions to create"),
        ("--client-records", count, "N", "10000000", "client: records to produce and consume"),
        ("--group-members", count, "N", "100", "groups: members of the group that settles"),
        ("--commits", count, "N", "1000000", "groups: offsets to commit and load"),
    ],
    "files and programs": [
        ("--data-dir", Path, "DIR", "/var/tmp", "a directory on the disk to measure"),
        ("--disk-limit", size, "SIZE", "36GB",
         "a workload's warm-up ends on writing two thirds of this, and its measuring on a third"),
        ("--json", Path, "FILE", str(TARGET / "comparison.json"), "rewritten after each figure"),
        ("--kafka-home", Path, "DIR", os.environ.get("KAFKA_HOME") or None,
         "an Apache Kafka with KRaft, also from $KAFKA_HOME"),
        ("--ringwake-bin", Path, "FILE", os.environ.get("RINGWAKE_BIN") or None,
         "use this broker and do not build one; also from $RINGWAKE_BIN"),
        ("--loadgen-bin", Path, "FILE", None, "likewise, ringwake-loadgen"),
        ("--client-bin", Path, "FILE", None, "likewise, its client-cost example"),
    ],
}
# fmt: on
CHOICES: dict[str, list[str] | list[int]] = {"--kafka-mode": MODES, "--consumers": [0, 1]}


def parse(parts: dict[str, str]) -> Options:
    """`parts` gives each part's description."""
    listing = [
        textwrap.fill(
            " ".join(text.split()), 96, initial_indent=f"  {name:<12}", subsequent_indent=" " * 14
        )
        for name, text in parts.items()
    ]
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        usage="%(prog)s [PART ...] [OPTION ...]",
        description="\n".join([DESCRIPTION, "", "parts:", *listing]),
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all of them")
    parser.add_argument("--append", action="store_true", help="keep the other figures in --json")
    parser.add_argument("--show", action="store_true", help="only print the figures in --json")
    for title, flags in FLAGS.items():
        group = parser.add_argument_group(title)
        for flag, kind, value, default, text in flags:
            text += " (default: %(default)s)" if default else ""
            group.add_argument(
                flag,
                type=kind,
                metavar=value,
                default=default,
                choices=CHOICES.get(flag),
                help=text,
            )
    chosen = parser.parse_intermixed_args(sys.argv[1:], Options())

    if unknown := [name for name in chosen.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]}; the parts are {', '.join(parts)}")
    chosen.parts = chosen.parts or list(parts)
    chosen.brokers = chosen.brokers or ["ringwake", *(["kafka"] if chosen.kafka_home else [])]
    if "kafka" not in chosen.brokers:
        chosen.kafka_home = None
    elif not chosen.kafka_home or not (chosen.kafka_home / "bin/kafka-server-start.sh").exists():
        parser.error("KAFKA_HOME must name a directory that has bin/kafka-server-start.sh")
    if not chosen.data_dir.is_dir():
        parser.error(f"--data-dir {chosen.data_dir} is not a directory")
    return chosen
