"""Runs the chosen parts in a scratch directory, and reports what they measured however they end."""

import resource
import signal
import sys
import tempfile
from pathlib import Path

from . import kafka, machine, options, space, tables
from .bench import Bench, note
from .parts import PARTS
from .process import Failure
from .programs import Programs
from .results import Results

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt(*_: object) -> None:
    # A second signal must not cut the cleaning up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def measure(chosen: options.Options, results: Results) -> None:
    space.check_free(chosen)
    programs = Programs.find_or_build(chosen)
    with tempfile.TemporaryDirectory(prefix="ringwake-compare-", dir=chosen.data_dir) as scratch:
        bench = Bench(chosen, programs, results, Path(scratch).resolve())
        if chosen.kafka_home:
            results.versions["Apache Kafka"] = kafka.version(chosen.kafka_home)
        results.start_run(machine.describe(bench.scratch), sys.argv[1:])
        for part in chosen.parts:
            PARTS[part](bench)


def main() -> int:
    chosen = options.parse({name: run.__doc__ or "" for name, run in PARTS.items()})
    for number in STOP_SIGNALS:
        signal.signal(number, interrupt)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results = Results(chosen.json)
    code = 0
    try:
        if chosen.show or (chosen.append and chosen.json.exists()):
            results.load()
        if not chosen.show:
            measure(chosen, results)
            note(f"The figures are in {chosen.json}\n")
    except KeyboardInterrupt:
        code = 130
    except (Failure, OSError) as error:
        note(f"error: {error}")
        code = 1
    print(tables.render(results))
    return code or int(bool(results.failures))


sys.exit(main())
