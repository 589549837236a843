"""Ringwake's programs: those that the options name, or else release builds of this tree."""

from dataclasses import dataclass
from pathlib import Path

from .options import REPOSITORY, TARGET, Options
from .process import run

LOADGEN_PARTS = {"partitions", "steady", "backlog"}


@dataclass(frozen=True)
class Programs:
    ringwake: Path
    loadgen: Path
    client: Path

    @staticmethod
    def find_or_build(options: Options) -> "Programs":
        """Builds now what the parts will need, so that nothing is built while they measure."""

        def provide(named: Path | None, needed: bool, path: str, selection: str) -> Path:
            if needed and named:
                return named.resolve(strict=True)
            if needed:
                manifest = f"--manifest-path={REPOSITORY / 'Cargo.toml'}"
                run(["cargo", "build", "--release", manifest, *selection.split()], show_errors=True)
            return TARGET / "release" / path

        parts = set(options.parts)
        ringwake = "ringwake" in options.brokers and parts != {"disk"}
        loadgen = bool(parts & LOADGEN_PARTS)
        client = ringwake and "client" in parts
        example = "-p ringwake-loadgen --example client-cost"
        return Programs(
            provide(options.ringwake_bin, ringwake, "ringwake", "--workspace --bins"),
            provide(options.loadgen_bin, loadgen, "ringwake-loadgen", "--workspace --bins"),
            provide(options.client_bin, client, "examples/client-cost", example),
        )
