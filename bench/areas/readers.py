"""Reading files with dataset.Open, one thread unless stated."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer

TARGETS = {"pandas": 2.0, "scikit-learn": 4.0}


def rows() -> Iterator[Row]:
    lines = peer("linear", "readers.py", WORKLOADS / "readers")
    ours = go("^BenchmarkOpen$", "./dataset", benchtime="300ms")
    for line in lines:
        size, seconds = line["megabytes"], ours["Open/" + line["file"]]["s"]
        yield Row(
            line["file"], size / seconds, size / line["s"], "MB/s", line["peer"], TARGETS.get(line["peer"])
        )
    for line in lines:
        if line["megabytes"] > 1:
            memory = ours["Open/" + line["file"]]["memory/result"]
            yield Row(f"{line['file']}, memory", memory, 2.2, "results", "the limit", 1.0)
    for threads in (1, 2):
        (polars,) = peer("tables", "categories.py", WORKLOADS / "table-30.csv", threads, threads=threads)
        best = go("^BenchmarkCategories$", "./dataset", threads=threads, benchtime="1x", count=5)
        seconds = best["Categories"]["s"]
        name = f"table-30.csv, {threads} thread{'s' * (threads > 1)}"
        yield Row(name, seconds, polars["s"], "s", "polars", 1.0)
    structs = go("^BenchmarkStructs$", "./dataset")
    yield Row("structs", structs["Structs/direct"]["s"], structs["Structs/csv"]["s"], "s", "through CSV", 5.0)
