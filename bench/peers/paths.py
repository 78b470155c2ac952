"""Write a made-up lasso path for the Go benchmark and glmnet.R:  python paths.py SHAPE LOSS FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse, special

# The rows, the columns, those that matter, and the last strength as a share of the first.
SHAPES = {
    "tall": (20_000, 200, 30, 1e-4),
    "mid": (10_000, 1000, 100, 1e-3),
    "wide": (500, 20_000, 30, 1e-2),
    "sparse": (20_000, 50_000, 300, 1e-2),
}


def correlated(rng: Generator, rows: int, cols: int, rho: float = 0.5) -> NDArray[np.float64]:
    """Return columns of unit variance, each correlated with the one before."""
    x = rng.standard_normal((cols, rows))
    for j in range(1, cols):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return np.ascontiguousarray(x.T)


def text(rng: Generator, rows: int, cols: int, length: int = 80) -> sparse.csr_matrix:
    """Return the tf-idf of documents whose words follow Zipf's law."""
    cumulative = np.cumsum(1 / (np.arange(cols) + 3.0))
    words = np.searchsorted(cumulative, rng.random(rows * length) * cumulative[-1])
    x = sparse.csr_matrix((np.ones(words.size), words, np.arange(0, words.size + 1, length)), (rows, cols))
    x.sum_duplicates()
    idf = 1 + np.log((1 + rows) / (1 + np.bincount(x.indices, minlength=cols)))
    x.data = (1 + np.log(x.data)) * idf[x.indices]
    x.data /= np.repeat(np.sqrt(np.add.reduceat(x.data**2, x.indptr[:-1])), np.diff(x.indptr))
    return x


def main(shape: str, loss: str, folder: Path) -> None:
    rng = np.random.default_rng(1)
    rows, cols, used, ratio = SHAPES[shape]
    folder.mkdir(parents=True, exist_ok=True)
    if shape == "sparse":
        x, pool = text(rng, rows, cols), 10 * used
        x.data.tofile(folder / "values.f64")
        x.indices.astype(np.int32).tofile(folder / "indices.i32")
        x.indptr.astype(np.int32).tofile(folder / "indptr.i32")
    else:
        x, pool = correlated(rng, rows, cols), cols
        x.tofile(folder / "x.f64")
    z = x @ (rng.standard_normal(cols) * np.isin(np.arange(cols), rng.choice(pool, used, replace=False)))
    z = 2 * (z - z.mean()) / z.std()
    y = 1.0 * (rng.random(rows) < special.expit(z)) if loss == "logistic" else z + rng.standard_normal(rows)
    y.tofile(folder / "y.f64")
    top = abs(x.T @ (y - y.mean())).max() / rows
    strengths = np.geomspace(top, top * ratio, 100).tolist()
    meta = {"rows": rows, "cols": cols, "sparse": shape == "sparse", "loss": loss, "l1": strengths}
    (folder / "meta.json").write_text(json.dumps(meta))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
