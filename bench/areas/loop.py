"""The loop's own cost for one step on two parameters, with its shuffle, rate and average."""

from collections.abc import Iterator

from ..harness import Row, go


def rows() -> Iterator[Row]:
    ours = {name: metrics["ns/op"] for name, metrics in go("^BenchmarkLoop$", benchtime="300ms").items()}
    for n in (1000, 1_000_000):
        cost = ours[f"Loop/rows={n}"] - ours["Loop/objective-alone"]
        yield Row(f"{n:,} rows", cost, 15, "ns", "the limit", 1)
