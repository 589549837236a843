"""The results as Markdown: a table for each part, then ratios that span parts or cases."""

from collections.abc import Iterable, Iterator

from .results import OUT_OF_SYNC, SHORT_WARM_UP, Key, Results

CAUTIONS = {
    OUT_OF_SYNC: "followers left the in-sync set, so not every replica took part in these figures",
    SHORT_WARM_UP: "--disk-limit ended the warm-up early",
}


def name_of(subject: str) -> str:
    return subject.capitalize() if subject.startswith(("ringwake", "kafka")) else subject


def number(value: float | None) -> str:
    """To about three significant digits."""
    if value is None:
        return "-"
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.{1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def ratio(above: float | None, below: float | None) -> str:
    return f"{number(above / below)}×" if above is not None and below else "-"


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def table(title: str, headings: list[str], rows: list[list[str]]) -> str:
    """The first two columns are text, and the rest are numbers."""
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * width if at < 2 else "-" * (width - 1) + ":" for at, width in enumerate(widths)]
    lines = [f"## {title}", ""]
    for row in [headings, rule, *rows]:
        cells = (
            cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def part_table(results: Results, part: str) -> str:
    keys = [key for key in results.figures if key.part == part]
    subjects = sorted(distinct(key.subject for key in keys), key=lambda name: name != "ringwake")
    rows = []
    for case in distinct(key.case for key in keys):
        columns = [results.figures.get(Key(part, case, subject), {}) for subject in subjects]
        for at, name in enumerate(distinct(name for figures in columns for name in figures)):
            values = [figures.get(name) for figures in columns]
            rows.append(["" if at else case, name, *map(number, values)])
            rows[-1] += [ratio(values[0], other) for other in values[1:]]
    first, *others = map(name_of, subjects)
    ratios = [f"{first} ÷ {other}" for other in others]
    return table(part, ["Case", "Figure", first, *others, *ratios], rows)


def pairs(results: Results) -> Iterator[tuple[str, str, Key, Key]]:
    """A description and a figure's name, with where to find it above and below the line."""
    counts = [key for key in results.figures if key.part == "partitions"]
    for key in results.figures:
        match key:
            case Key("throughput", case, "ringwake") if case.endswith(" synced"):
                cached = Key("throughput", case.replace("synced", "cached"), "kafka")
                yield f"{case} ÷ Kafka cached", "MB/s", key, cached
                if case == "bulk synced":
                    for job in ("write", "write with syncs"):
                        yield f"{case} ÷ fio's {job}", "MB/s", key, Key("disk", job, "fio")
            case Key("shards", case, _) if case.endswith("2 shards"):
                one = key._replace(case=case.replace("2 shards", "1 shard"))
                yield f"{case} ÷ 1 shard", "MB/s", key, one
            case Key("partitions", case, subject):
                first = next(other for other in counts if other.subject == subject)
                if key != first:
                    yield f"{name_of(subject)}, {case} ÷ {first.case}", "ack p99 ms", key, first
            case Key("scrape", "scraped", _):
                yield "scraped every second ÷ alone", "ack p99 ms", key, key._replace(case="alone")
            case Key("backlog", "drain alone" as case, subject):
                fio = Key("disk", "read", "fio")
                yield f"{name_of(subject)}, {case} ÷ fio's read", "MB/s", key, fio
            case Key("backlog", "together", subject):
                alone = key._replace(case="live alone")
                for name in ("ack p99 ms", "end-to-end p99 ms"):
                    yield f"{name_of(subject)}, live with the drain ÷ alone", name, key, alone


def heading(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    return results.machine + (f"\nCompared with: {versions}." if versions else "")


def render(results: Results) -> str:
    sections = [heading(results)] if results.machine else []
    sections += [
        part_table(results, part) for part in distinct(key.part for key in results.figures)
    ]
    rows = []
    for description, name, first, second in pairs(results):
        above, below = (results.figures.get(key, {}).get(name) for key in (first, second))
        if above is not None and below is not None:
            rows.append([description, name, number(above), number(below), ratio(above, below)])
    if rows:
        sections.append(table("ratios", ["Of", "Figure", "First", "Second", "Ratio"], rows))
    cautions = [
        f"- {', '.join(key)}: {caution}"
        for key, figures in results.figures.items()
        for name, caution in CAUTIONS.items()
        if figures.get(name)
    ]
    if cautions:
        sections.append("\n".join(["## cautions", "", *cautions]))
    if results.failures:
        lines = (f"- {', '.join(key)}: {cause}" for key, cause in results.failures.items())
        sections.append("\n".join(["## failures", "", *lines]))
    return "\n\n".join(sections)
