"""Other linear models."""

import json
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..harness import WORKLOADS, BenchError, Row, go, peer

# Each workload's task, and its strongest peer.
CASES = {
    "path-tall-squared": ("Lasso paths", "glmnet"),
    "path-tall-logistic": ("Lasso paths", "glmnet"),
    "path-mid-squared": ("Lasso paths", "glmnet"),
    "path-mid-logistic": ("Lasso paths", "glmnet"),
    "path-wide-squared": ("Lasso paths", "glmnet"),
    "path-wide-logistic": ("Lasso paths", "glmnet"),
    "path-sparse-squared": ("Lasso paths", "glmnet"),
    "path-sparse-logistic": ("Lasso paths", "glmnet"),
    "dense-1500": ("Logistic, dense and correlated", "lbfgs"),
    "dense-3000": ("Logistic, dense and correlated", "lbfgs"),
    "ridge-tall": ("Ridge regression", "Ridge"),
    "ridge-mid": ("Ridge regression", "Ridge"),
    "ridge-wide": ("Ridge regression", "Ridge"),
    "l1-text-origin": ("Logistic with an L1, on text", "liblinear"),
    "topics": ("Multinomial, on text", "newton-cg"),
    "movers": ("Poisson with two large factors", "fixest"),
    "clicks-origin": ("Logistic, on hashed factors", "liblinear-dual"),
    "svm-text": ("SVM", "LinearSVC"),
    "svm-text-origin": ("SVM", "LinearSVC"),
    "svm-dense-origin": ("SVM", "LinearSVC"),
    "svm-wide": ("SVM", "LinearSVC"),
    "svm-images": ("SVM", "LinearSVC"),
    "quantile-tall": ("Quantile regression", "rq-pfn"),
    "quantile-mid": ("Quantile regression", "rq-fn"),
    "quantile-factor": ("Quantile regression", "rq-sfn"),
}

# The tolerances to try, in turn, for the peers that have one.
LADDERS = {
    "glmnet": [1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12],
    "fixest": [1e-6, 1e-8],
    "lbfgs": [1e-5, 3e-6, 1e-6, 3e-7],
    "newton-cg": [1e-5, 1e-6, 1e-7, 1e-8],
    "liblinear": [1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6],
    "liblinear-dual": [30, 10, 3, 1, 0.3, 0.1],
    "LinearSVC": [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7],
}

BRIEF = 2.0  # seconds under which a peer's time is the least of three


def attempt(method: str, folder: Path, tolerance: float) -> dict[str, Any]:
    in_r = method.startswith(("glmnet", "fixest", "rq-"))
    environment, script = ("glmnet", "specialists.R") if in_r else ("linear", "specialists.py")
    return peer(environment, script, method, folder, tolerance)[-1]


def match(method: str, folder: Path) -> float:
    """Return the peer's seconds at the loosest tolerance that brings its F within the workload's gap of ours."""
    ours, gap = (
        json.loads((folder / "sgd.json").read_text()),
        json.loads((folder / "meta.json").read_text())["gap"],
    )
    found = folder / f"{method}.json"  # spares later runs the looser ones
    ladder = LADDERS.get(method, [0])
    for tolerance in ladder[ladder.index(json.loads(found.read_text())) if found.exists() else 0 :]:
        theirs = attempt(method, folder, tolerance)
        excess = [(their - our) / abs(our) for their, our in zip(theirs["values"], ours, strict=True)]
        if min(excess) < -gap:
            raise BenchError(f"{method} is {-min(excess):.2g} below our F on {folder.name}")
        if max(excess) <= gap:
            found.write_text(json.dumps(tolerance))
            again = 2 if theirs["seconds"] < BRIEF else 0
            return min(
                [theirs["seconds"], *(attempt(method, folder, tolerance)["seconds"] for _ in range(again))]
            )
    raise BenchError(f"{method} stays {max(excess):.2g} above our F on {folder.name}")


def rows(*patterns: str) -> Iterator[Row]:
    for name, (task, method) in CASES.items():
        if patterns and not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        folder = WORKLOADS / "specialists" / name
        if not (folder / "meta.json").exists():
            peer("linear", "workloads.py", name, folder)
        ours = go(f"^BenchmarkWorkload$/^{name}$", "./tune", benchtime="1x")[f"Workload/{name}"]
        yield Row(task, name, ours["s"], match(method, folder), "s", method)
