"""Ringwake's programs: those that the options name, or else release builds of this tree."""

from dataclasses import dataclass
from pathlib import Path

from .options import REPOSITORY, TARGET, Options
from .process import run

LOADGEN_PARTS = {"partitions", "steady", "backlog", "cleaning"}


@dataclass(frozen=True)
class Programs:
    ringwake: Path
    loadgen: Path
    client: Path

    @staticmethod
    def find_or_build(options: Options) -> "Programs":
        """Builds now what the parts will need, so that nothing is built while they measure."""

        parts = set(options.parts)
        ringwake = "ringwake" in options.brokers and parts != {"disk"}
        needs = [
            (options.ringwake_bin, ringwake, "ringwake"),
            (options.loadgen_bin, bool(parts & LOADGEN_PARTS), "ringwake-loadgen"),
            (options.client_bin, ringwake and "client" in parts, "examples/client-cost"),
        ]
        if any(needed and not named for named, needed, _ in needs):
            manifest = f"--manifest-path={REPOSITORY / 'Cargo.toml'}"
            targets = ["--workspace", "--bins", "--example=client-cost"]
            run(["cargo", "build", "--release", manifest, *targets], show_errors=True)
        paths = (
            named.resolve(strict=True) if named else TARGET / "release" / built
            for named, _, built in needs
        )
        return Programs(*paths)
