"""Prints the licence notices that must go with the `ringwake` binary. Run it in the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

Crate = dict[str, Any]

NOTICE_NAME = re.compile(
    r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|py|toml)$)", re.IGNORECASE
)
PREFACE = """\
Ringwake is licensed under Apache-2.0, whose text is in the file LICENSE beside this one.

The program contains Rust's standard library (MIT OR Apache-2.0, by The Rust Project Developers) and
the crates below, unchanged. `cargo vendor` in Ringwake's source fetches the source of each. Their
notices follow the list.
"""


def cargo(*arguments: str) -> str:
    command = [os.environ.get("CARGO", "cargo"), *arguments, "--locked"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates() -> list[Crate]:
    tree = cargo("tree", "--package=ringwake", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = re.findall(r"^host: (.+)$", cargo("--version", "--verbose"), re.MULTILINE)[0]
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={host}"))
    return [
        crate
        for crate in metadata["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def notices_of(crate: Crate) -> list[str]:
    """From subdirectories too, where a crate keeps the C library that it builds."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    notices = [file for file in files if NOTICE_NAME.match(file.name) and file.is_file()]
    return [file.read_text("utf-8", errors="replace").strip() for file in notices]


def main() -> None:
    lines = [PREFACE]
    holders: dict[str, list[str]] = {}
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        lines.append(f"{name}: {crate['license']}")
        if crate["repository"]:
            lines.append(f"  source: {crate['repository']}")
        notices = notices_of(crate)
        if not notices and crate["authors"]:
            lines.append(f"  by {', '.join(crate['authors'])}")
        for notice in dict.fromkeys(notices):
            holders.setdefault(notice, []).append(name)
    for notice, names in holders.items():
        lines += ["", "=" * 80, *names, "=" * 80, "", notice]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
