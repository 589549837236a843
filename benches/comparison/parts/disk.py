"""The disk's own ceilings."""

import json
import shutil
from functools import partial
from pathlib import Path

from .. import space
from ..bench import Bench
from ..process import run
from ..results import Figures, Key


def measure(bench: Bench) -> None:
    """Sequential 1 MiB writes and reads by fio, with direct IO and eight at a time."""
    if not shutil.which("fio"):
        return bench.skip("disk", "fio is not installed")
    file = bench.scratch / "fio"
    for direction in ("write", "read"):
        bench.measure(Key("disk", direction, "fio"), partial(fio, bench, file, direction))
    file.unlink(missing_ok=True)
    space.settle()


def fio(bench: Bench, file: Path, direction: str) -> Figures:
    flags = "--bs=1M --direct=1 --ioengine=io_uring --iodepth=8 --end_fsync=1 --output-format=json"
    job = [f"--rw={direction}", f"--filename={file}", f"--size={bench.options.fio_size}"]
    # As a thread, the job ends when fio is killed.
    report = json.loads(run(["fio", "--name=disk", "--thread", *job, *flags.split()]).output)
    return {"MB/s": report["jobs"][0][direction]["bw_bytes"] / 1e6}
