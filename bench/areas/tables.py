"""Networks on raw tables and sparse rows, one thread."""

from collections.abc import Iterator
from statistics import geometric_mean

from ..harness import Row, go, peer
from .nnet import PACKAGE


def rows() -> Iterator[Row]:
    lines = peer("linear", "tables.py")
    fits = go("^BenchmarkNetworkTables$", PACKAGE, benchtime="1x", count=2)
    splits = [(fits[f"NetworkTables/{line['name']}"], line) for line in lines]
    for table in [*dict.fromkeys(line["table"] for line in lines), None]:
        chosen = [split for split in splits if table in (split[1]["table"], None)]
        ours, theirs = (geometric_mean(side["loss"] for side in sides) for sides in zip(*chosen, strict=True))
        yield Row(table or "all six", ours, theirs, "loss", "boosting", 1 / 1.15 if table else 1)
    seconds = sum(fit["s"] for fit, _ in splits), sum(line["seconds"] for line in lines)
    yield Row("all 18 fits", *seconds, "s", "boosting", 1 / 3)

    (torch,) = peer("nnet", "clicks.py")
    epoch = go("^BenchmarkNetworkSparse$", PACKAGE, benchtime="1x")["NetworkSparse"]
    yield Row("net-sparse", epoch["s"], torch["seconds"], "s", "SparseAdam", 2)
    yield Row("net-sparse, on test rows", epoch["loss"], torch["loss"], "loss", "SparseAdam")
