"""Lasso paths of 100 points, each to a relative gap of 1e-6, on one thread."""

from collections.abc import Iterator
from itertools import product

from ..harness import WORKLOADS, BenchError, Row, go, peer

GAP = 1e-6


def rows() -> Iterator[Row]:
    for shape, loss in product(("tall", "mid", "wide", "sparse"), ("squared", "logistic")):
        name = f"{shape}-{loss}"
        folder = WORKLOADS / f"path-{name}"
        if not (folder / "meta.json").exists():
            peer("linear", "paths.py", shape, loss, folder)
        ours = go(f"^BenchmarkPath$/^{name}$", "./tune", benchtime="1x")[f"Path/{name}"]
        theirs = peer("glmnet", "glmnet.R", folder)[-1]
        if max(theirs["gap"], theirs["lead"]) > GAP:
            raise BenchError(f"the two sides' F differ on {name}: {theirs}")
        target = 5.0 if name in ("tall-squared", "mid-squared") else 2.0
        yield Row(name, ours["s"], theirs["seconds"], "s", "glmnet", target)
