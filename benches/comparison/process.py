"""Child processes, none of which outlives the code that started it."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class Failure(Exception):
    """A figure could not be measured."""


@dataclass(frozen=True)
class Finished:
    output: str
    cpu_seconds: float


def last_lines(text: str) -> str:
    return "".join(f"\n    | {line[:200]}" for line in text.splitlines()[-8:])


@contextmanager
def running(command: Command, output: int | None, errors: int | None) -> Iterator[int]:
    """Gives the id of a process that writes to these descriptors, and kills it afterwards."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as child:
        try:
            yield child.pid
        finally:
            child.kill()
            child.wait()


def run(command: Command, show_errors: bool = False) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with running(command, output.fileno(), None if show_errors else errors.fileno()) as child:
            _, status, usage = os.wait4(child, 0)
        output.seek(0)
        errors.seek(0)
        if code := os.waitstatus_to_exitcode(status):
            said = errors.read() or output.read()
            raise Failure(f"{Path(command[0]).name} ended with {code}{last_lines(said)}")
        return Finished(output.read(), usage.ru_utime + usage.ru_stime)
