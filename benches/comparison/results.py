"""The figures so far. The JSON file is rewritten at each change, so an interrupt loses none."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from .process import Failure

Figures = dict[str, float]

# Figures that qualify the others of their measurement, unless they are zero or absent.
OUT_OF_SYNC = "partitions out of sync"
SHORT_WARM_UP = "seconds of warm-up lost"


class Key(NamedTuple):
    part: str
    case: str
    subject: str
    """A client, fio, or a broker: Kafka with its mode, unless the case gives that."""


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.machine = ""
        self.versions: dict[str, str] = {}
        """Of the programs that Ringwake is compared with."""
        self.commands: list[str] = []
        self.figures: dict[Key, Figures] = {}
        self.failures: dict[Key, str] = {}

    def start_run(self, machine: str, arguments: list[str]) -> None:
        self.machine = machine
        self.commands.append(shlex.join(["benches/compare", *arguments]))
        self.save()

    def record(self, key: Key, figures: Figures) -> None:
        self.figures[key] = figures
        self.save()

    def record_failure(self, key: Key, cause: str) -> None:
        self.figures.pop(key, None)
        self.failures[key] = cause
        self.save()

    def save(self) -> None:
        document = {
            "machine": self.machine,
            "versions": self.versions,
            "commands": self.commands,
            "results": [key._asdict() | {"figures": of} for key, of in self.figures.items()],
            "failures": [key._asdict() | {"cause": of} for key, of in self.failures.items()],
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f"{self.path.name}.new")
        draft.write_text(json.dumps(document, indent=2) + "\n")
        draft.replace(self.path)

    def load(self) -> None:
        try:
            document = json.loads(self.path.read_text())
            self.machine, self.commands = document["machine"], document["commands"]
            self.versions = dict(document.get("versions", {}))
            for row in document["results"]:
                self.figures[Key(row["part"], row["case"], row["subject"])] = row["figures"]
            for row in document["failures"]:
                self.failures[Key(row["part"], row["case"], row["subject"])] = row["cause"]
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"{self.path} is not a file that this command wrote") from error
