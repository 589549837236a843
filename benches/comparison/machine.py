"""What /proc tells of the machine and its processes."""

import os
import platform
import re
import time
from pathlib import Path

from .process import Failure

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
CORES = len(os.sched_getaffinity(0))


def describe(directory: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = [
        f"{CORES} cores ({model[1] if model else platform.machine()})",
        f"{kibibytes('/proc/meminfo', 'MemTotal') / 2**20:.0f} GiB of memory",
        f"Linux {platform.release()}",
        file_system(directory),
    ]
    return f"Machine: {', '.join(facts)}."


def file_system(directory: Path) -> str:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    above = [mount for mount in reversed(mounts) if directory.is_relative_to(mount[1])]
    device, _, kind, *_ = max(above, key=lambda mount: len(mount[1]))
    if kind in ("tmpfs", "ramfs"):
        raise Failure(f"{directory.parent} is in memory; give --data-dir a directory on a disk")
    return f"{kind} on {device}"


def others_cpu_seconds() -> float:
    """All but this process's, so that the kernel's write-back is charged to the brokers too."""
    ticks = Path("/proc/stat").read_text().split()
    busy = sum(int(ticks[column]) for column in (1, 2, 3, 6, 7))  # Not idle, iowait or steal.
    return busy / TICKS_PER_SECOND - time.process_time()


def cpu_seconds(process_id: int) -> float:
    after_name = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2]
    return sum(map(int, after_name.split()[11:13])) / TICKS_PER_SECOND


def resident_megabytes(process_id: int, peak: bool = False) -> float:
    return kibibytes(f"/proc/{process_id}/status", "VmHWM" if peak else "VmRSS") * 1024 / 1e6


def kibibytes(path: str, field: str) -> int:
    if not (match := re.search(rf"{field}:\s*(\d+) kB", Path(path).read_text())):
        raise Failure(f"{path} has no {field}")
    return int(match[1])
