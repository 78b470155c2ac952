"""Turns comparisons into the tables of docs/performance.md."""

import re

from .harness import ROOT, BenchError, Row

PAGE = ROOT / "docs" / "performance.md"
HEADER = "| Task | Ratio | Case | sgd | Peer | Theirs |\n| --- | ---: | --- | ---: | --- | ---: |\n"


def figure(value: float, digits: int = 3) -> str:
    """Round to significant digits, with no exponent on large numbers."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 10 ** (digits - 1) else f"{rounded:#.{digits}g}"


def line(cases: list[Row]) -> str:
    """Return one task's line: the range of its ratios, and the figures of its worst case."""
    worst, best = min(cases, key=lambda row: row.ratio), max(cases, key=lambda row: row.ratio)
    ratios = " to ".join(dict.fromkeys(figure(row.ratio, 2) for row in (worst, best)))
    case = f"worst of {len(cases)}: {worst.case}" if len(cases) > 1 else worst.case
    ours, theirs = (f"{figure(value)} {worst.unit}".strip() for value in (worst.ours, worst.theirs))
    return f"| {worst.task} | {ratios} | {case} | {ours} | {worst.peer} | {theirs} |"


def table(rows: list[Row]) -> str:
    tasks: dict[str, list[Row]] = {}
    for row in rows:
        tasks.setdefault(row.task, []).append(row)
    return HEADER + "".join(f"{line(cases)}\n" for cases in tasks.values())


def write(heading: str, new: str) -> None:
    """Replace the table that stands right below a heading of the page."""
    old = re.compile(rf"^{re.escape(heading)}\n\n(\|.*\n)+", re.MULTILINE)
    text, found = old.subn(lambda _: f"{heading}\n\n{new}", PAGE.read_text(encoding="utf-8"))
    if not found:
        raise BenchError(f"{PAGE.name} has no table below {heading!r}")
    PAGE.write_text(text, encoding="utf-8")
