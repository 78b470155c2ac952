"""Time one fit by scikit-learn of what workloads.py wrote:  python specialists.py METHOD FOLDER TOLERANCE.

It prints a JSON line with the CPU seconds, and F in a list.
"""

import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC


def estimator(method: str, meta: dict[str, Any], tolerance: float) -> Any:
    strength = (meta["l1"][0] or meta["l2"]) * meta["rows"]
    if meta["loss"] == "squared":
        return Ridge(alpha=strength)
    common = {"C": 1 / strength, "tol": tolerance, "fit_intercept": meta["intercept"], "random_state": 0}
    if meta["loss"] == "hinge":
        return LinearSVC(loss="hinge", max_iter=1_000_000, **common)
    solver, dual = method.removesuffix("-dual"), method.endswith("-dual")
    return LogisticRegression(
        l1_ratio=float(meta["l1"][0] > 0), solver=solver, dual=dual, max_iter=10_000, **common
    )


def main(method: str, folder: Path, tolerance: float) -> None:
    meta = json.loads((folder / "meta.json").read_text())
    shape, y = (meta["rows"], meta["cols"]), np.fromfile(folder / "y.f64")
    if meta["sparse"]:
        indices, starts = (np.fromfile(folder / name, np.int32) for name in ("indices.i32", "indptr.i32"))
        x = sparse.csr_matrix((np.fromfile(folder / "values.f64"), indices, starts), shape)
    else:
        x = np.fromfile(folder / "x.f64").reshape(shape)
    model = estimator(method, meta, tolerance)
    start = time.process_time()
    model.fit(x, y)
    seconds = time.process_time() - start

    w = np.atleast_2d(model.coef_)
    scores = x @ w.T + model.intercept_
    z = scores[:, 0]
    losses = {
        "squared": lambda: (z - y) ** 2 / 2,
        "logistic": lambda: np.logaddexp(0, (1 - 2 * y) * z),
        "softmax": lambda: special.logsumexp(scores, 1) - scores[np.arange(len(y)), y.astype(int)],
        "hinge": lambda: np.maximum(0, 1 - (2 * y - 1) * z),
    }
    value = losses[meta["loss"]]().mean() + meta["l1"][0] * abs(w).sum() + meta["l2"] / 2 * (w * w).sum()
    print(json.dumps({"seconds": seconds, "values": [value]}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]))
