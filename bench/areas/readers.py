"""Reading files."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer

FORMATS = {"csv": "CSV of numbers", "csv.gz": "The same, gzipped", "svm": "LIBSVM", "npy": "`.npy`"}


def rows() -> Iterator[Row]:
    lines = peer("linear", "readers.py", WORKLOADS / "readers")
    ours = go("^BenchmarkOpen$", "./dataset", benchtime="300ms")
    for line in lines:
        name, _, suffix = line["file"].partition(".")
        size, seconds = line["megabytes"], ours["Open/" + line["file"]]["s"]
        yield Row(FORMATS[suffix], name, size / seconds, size / line["s"], "MB/s", line["peer"])
    for threads in (1, 2):
        (polars,) = peer("linear", "categories.py", WORKLOADS / "table-30.csv", threads=threads)
        best = go("^BenchmarkCategories$", "./dataset", threads=threads, benchtime="1x", count=5)
        case = f"{threads} thread{'s' * (threads > 1)}"
        yield Row(
            "CSV with categories, a million rows", case, best["Categories"]["s"], polars["s"], "s", "polars"
        )
