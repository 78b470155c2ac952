"""An epoch of plain SGD."""

from collections.abc import Iterator

from ..harness import Row, go, peer
from .linear import CASES, PACKAGE, workload


def rows() -> Iterator[Row]:
    for name, (shape, _, _) in CASES.items():
        args = workload(name)
        ours = go(f"^BenchmarkEpoch$/^{name}$", PACKAGE, benchtime="4x", count=1)[f"Epoch/{name}"]
        budget = 5 if name in ("dense", "sparse") else 1  # seconds
        (theirs,) = peer("linear", "linear.py", *args, "--peers", "sgd", "--budget", budget)
        times = 1000 * ours["s/epoch"], 1000 * theirs["seconds_per_epoch"]
        yield Row(f"`{name}`", shape, *times, "ms", "SGDClassifier")
