"""Takes segments out of the page cache, as the kernel would on a broker with no memory to spare."""

import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

LIBC = ctypes.CDLL(None, use_errno=True)
SWEEP_SECONDS = 0.25
CHUNK_BYTES = 16 << 20
# A reader has long since used what the kernel read ahead for it this long ago.
READ_AHEAD_SECONDS = 1


@dataclass
class Segment:
    size: int = 0
    cached_since: dict[int, float] = field(default_factory=dict)
    """By the offset of a chunk."""

    def sweep(self, descriptor: int, has_readers: bool) -> None:
        size_before, self.size = self.size, os.fstat(descriptor).st_size
        if has_readers and 0 < size_before == self.size:
            self.evict_behind_readers(descriptor)
        elif self.size > CHUNK_BYTES:  # The writer and its followers keep the last chunk.
            evict(descriptor, 0, self.size - CHUNK_BYTES)

    def evict_behind_readers(self, descriptor: int) -> None:
        now = time.monotonic()
        self.cached_since = {
            chunk: self.cached_since.get(chunk, now)
            for chunk in cached_chunks(descriptor, self.size)
        }
        for chunk, since in list(self.cached_since.items()):
            if now - since >= READ_AHEAD_SECONDS:
                evict(descriptor, chunk, CHUNK_BYTES)
                del self.cached_since[chunk]


def evict(descriptor: int, offset: int, length: int) -> None:
    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def cached_chunks(descriptor: int, size: int) -> Iterator[int]:
    """Those whose last page is cached, so that reading ahead has passed through all of them."""
    state = ctypes.c_ubyte()
    with mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY) as mapping:
        base = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        for chunk in range(0, size, CHUNK_BYTES):
            last_byte = min(chunk + CHUNK_BYTES, size) - 1
            page = ctypes.c_void_p(base + last_byte - last_byte % mmap.PAGESIZE)
            if LIBC.mincore(page, ctypes.c_size_t(1), ctypes.byref(state)):
                raise OSError(ctypes.get_errno(), "mincore cannot tell which pages are cached")
            if state.value & 1:
                yield chunk


def sweep_until(finished: Event, directories: list[Path], has_readers: bool) -> None:
    segments: dict[Path, Segment] = {}
    while not finished.wait(SWEEP_SECONDS):
        try:
            for path in [path for directory in directories for path in directory.glob("*.log")]:
                with path.open("rb", buffering=0) as file:
                    segments.setdefault(path, Segment()).sweep(file.fileno(), has_readers)
        except FileNotFoundError:
            continue  # Deleted since it was listed.


@contextmanager
def evicting(directories: list[Path], has_readers: bool) -> Iterator[None]:
    """With `has_readers`, a segment that has stopped growing keeps what was read ahead."""
    finished = Event()
    with ThreadPoolExecutor(1) as background:
        sweeping = background.submit(sweep_until, finished, directories, has_readers)
        try:
            yield
        finally:
            finished.set()
    sweeping.result()
