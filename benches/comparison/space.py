"""The room that the parts need on the disk, and giving it back."""

import os
import shutil
import time

from .options import Options
from .process import Failure

# For journals, indexes, and the parts that store little.
SPARE_BYTES = 2 * 10**9
# The 4 GiB that may be untrimmed, and an open 1 GiB segment in each of eight partitions.
STEADY_BYTES = 12 << 30
CLIENT_RECORD_BYTES = 120
# Two records of each key, and the segment that replaces some of them.
COMPACTED_KEY_BYTES = 180
SETTLE_SECONDS = 2


def measuring_bytes(options: Options) -> int:
    return options.disk_limit // 3


def warm_up_bytes(options: Options) -> int:
    return 2 * measuring_bytes(options)


def check_free(options: Options) -> None:
    needs = {
        "disk": (options.fio_size if shutil.which("fio") else 0, "--fio-size"),
        "throughput": (options.disk_limit, "--disk-limit"),
        "shards": (options.disk_limit, "--disk-limit"),
        "overload": (measuring_bytes(options), "--disk-limit"),
        "backlog": (options.backlog_size, "--backlog-size"),
        "cleaning": (options.keys * COMPACTED_KEY_BYTES, "--keys"),
        "restart": (options.stored_size, "--stored-size"),
        "client": (options.client_records * CLIENT_RECORD_BYTES, "--client-records"),
        "steady": (STEADY_BYTES, ""),
    }
    free = shutil.disk_usage(options.data_dir).free
    for part in options.parts:
        stored, flag = needs.get(part, (0, ""))
        if (needed := stored + SPARE_BYTES) > free:
            raise Failure(
                f"{part} needs {needed / 1e9:,.1f} GB in {options.data_dir}, which has "
                f"{free / 1e9:,.1f} GB free; give another --data-dir"
                + (f" or a lower {flag}" if flag else "")
            )


def settle() -> None:
    """Call after deleting files, so that the next figure does not pay for freeing them."""
    os.sync()
    time.sleep(SETTLE_SECONDS)  # The device goes on discarding blocks after the sync returns.
