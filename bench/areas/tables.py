"""Networks on raw tables and sparse rows."""

from collections.abc import Iterator
from statistics import geometric_mean

from ..harness import Row, go, peer
from .nnet import PACKAGE


def rows() -> Iterator[Row]:
    lines = peer("linear", "tables.py")
    fits = go("^BenchmarkNetworkTables$", PACKAGE, benchtime="1x", count=2)
    splits = [(fits[f"NetworkTables/{line['name']}"], line) for line in lines]
    for table in dict.fromkeys(line["table"] for line in lines):
        chosen = [split for split in splits if split[1]["table"] == table]
        ours, theirs = (geometric_mean(side["loss"] for side in sides) for sides in zip(*chosen, strict=True))
        yield Row("Tables, test loss", table, ours, theirs, "", "boosting")
    seconds = sum(fit["s"] for fit, _ in splits), sum(line["seconds"] for line in lines)
    yield Row("Tables, time", f"all {len(lines)} fits", *seconds, "s", "boosting")

    (torch,) = peer("nnet", "clicks.py")
    epoch = go("^BenchmarkNetworkSparse$", PACKAGE, benchtime="1x")["NetworkSparse"]
    yield Row("Sparse rows, time", "one epoch", epoch["s"], torch["seconds"], "s", "PyTorch")
    yield Row("Sparse rows, test loss", "one epoch", epoch["loss"], torch["loss"], "", "PyTorch")
