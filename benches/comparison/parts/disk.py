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
    """Sequential 1 MiB writes and reads by fio, with direct IO and eight at a time. Then what bulk
    asks of the disk: four files, each synced after every 1,280 KiB."""
    if not shutil.which("fio"):
        return bench.skip("disk", "fio is not installed")
    directory = bench.scratch / "fio"
    size = bench.options.fio_size
    plain = f"--bs=1M --iodepth=8 --size={size}"
    synced = f"--bs=1280k --fdatasync=1 --numjobs=4 --group_reporting --size={size // 8}"
    for jobs in ({"write": plain, "read": plain}, {"write with syncs": synced}):
        directory.mkdir()
        for case, flags in jobs.items():
            bench.measure(Key("disk", case, "fio"), partial(fio, directory, case.split()[0], flags))
        shutil.rmtree(directory)
        space.settle()


def fio(directory: Path, direction: str, flags: str) -> Figures:
    # As threads, the jobs end when fio is killed.
    usual = "--name=disk --thread --direct=1 --ioengine=io_uring --end_fsync=1 --output-format=json"
    job = [f"--rw={direction}", f"--directory={directory}", *flags.split()]
    report = json.loads(run(["fio", *usual.split(), *job]).output)
    return {"MB/s": report["jobs"][0][direction]["bw_bytes"] / 1e6}
