"""Write a made-up linear model's data for the Go benchmark and the peers:  python workloads.py NAME FOLDER."""

import gzip
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse, special

Array: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = Array | sparse.csr_matrix


@dataclass
class Problem:
    """A linear model to fit once for each value of l1."""

    x: Matrix
    y: Array
    loss: str  # squared, logistic, softmax, poisson, hinge or quantile
    l2: float = 0.0
    l1: list[float] = field(default_factory=lambda: [0.0])
    intercept: bool = True
    gap: float = 1e-6
    tau: float = 0.5
    factors: NDArray[np.int32] | None = None  # the codes behind x's indicator columns
    numeric: int = 0  # the columns before those

    def write(self, folder: Path) -> None:
        """Write little-endian arrays, and meta.json to describe them."""
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(self.x, np.ndarray):
            self.x.tofile(folder / "x.f64")
        else:
            self.x.data.tofile(folder / "values.f64")
            self.x.indices.astype(np.int32).tofile(folder / "indices.i32")
            self.x.indptr.astype(np.int32).tofile(folder / "indptr.i32")
        self.y.tofile(folder / "y.f64")
        if self.factors is not None:
            self.factors.tofile(folder / "factors.i32")
        names = ("loss", "l2", "l1", "intercept", "gap", "tau", "numeric")
        meta = {name: getattr(self, name) for name in names}
        meta |= {"rows": self.x.shape[0], "cols": self.x.shape[1], "sparse": sparse.issparse(self.x)}
        (folder / "meta.json").write_text(json.dumps(meta))


def correlated(rng: Generator, rows: int, cols: int, rho: float, latent: int = 0) -> Array:
    """Return unit-variance AR(1) columns, with half their variance from any latent factors."""
    x = rng.standard_normal((cols, rows))
    for j in range(1, cols):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    if latent:
        x += rng.standard_normal((cols, latent)) @ rng.standard_normal((latent, rows)) / np.sqrt(latent)
        x /= np.sqrt(2)
    return np.ascontiguousarray(x.T)


def zipf(rng: Generator, levels: int, size: int, power: float = 1.0) -> NDArray[np.int32]:
    cumulative = np.cumsum((np.arange(levels) + 3.0) ** -power)
    return np.searchsorted(cumulative, rng.random(size) * cumulative[-1]).astype(np.int32)


def counts(codes: NDArray[np.int32], cols: int) -> sparse.csr_matrix:
    """Return how often each row of codes names each column."""
    indptr = np.arange(0, codes.size + 1, codes.shape[1])
    x = sparse.csr_matrix((np.ones(codes.size), codes.flatten(), indptr), (len(codes), cols))
    x.sum_duplicates()
    return x


def tfidf(words: NDArray[np.int32], cols: int) -> sparse.csr_matrix:
    x = counts(words, cols)
    idf = 1 + np.log((1 + len(words)) / (1 + np.bincount(x.indices, minlength=cols)))
    x.data = (1 + np.log(x.data)) * idf[x.indices]
    x.data /= np.repeat(np.sqrt(np.add.reduceat(x.data**2, x.indptr[:-1])), np.diff(x.indptr))
    return x


def text(rng: Generator, rows: int, cols: int) -> sparse.csr_matrix:
    return tfidf(zipf(rng, cols, rows * 80).reshape(rows, -1), cols)


def respond(rng: Generator, x: Matrix, loss: str, used: int = 0, spread: float = 2, bias: float = 0) -> Array:
    """Draw a response from a linear score of that spread, on that many columns or all."""
    w = rng.standard_normal(x.shape[1])
    if used:
        pool = min(len(w), 10 * used) if sparse.issparse(x) else len(w)
        w *= np.isin(np.arange(len(w)), rng.choice(pool, used, replace=False))
    z = x @ w
    z = (z - z.mean()) * spread / z.std() + bias
    if loss in ("logistic", "hinge"):
        return (rng.random(len(z)) < special.expit(z)).astype(float)
    if loss == "poisson":
        return rng.poisson(np.exp(z)).astype(float)
    return z + (rng.standard_t(3, len(z)) if loss == "quantile" else rng.standard_normal(len(z)))


def path(rng: Generator, shape: str, loss: str) -> Problem:
    """Return 100 values of l1, from the one that keeps no column down as far as glmnet goes."""
    x: Matrix
    if shape == "tall":
        x, used, ratio = correlated(rng, 20_000, 200, 0.5), 30, 1e-4
    elif shape == "mid":
        x, used, ratio = correlated(rng, 10_000, 1000, 0.5), 100, 1e-3
    elif shape == "wide":
        x, used, ratio = correlated(rng, 500, 20_000, 0.5), 30, 1e-2
    else:
        x, used, ratio = text(rng, 20_000, 50_000), 300, 1e-2
    y = respond(rng, x, loss, used)
    top = abs(x.T @ (y - y.mean())).max() / len(y)
    return Problem(x, y, loss, l1=np.geomspace(top, top * ratio, 100).tolist())


def movers(rng: Generator) -> Problem:
    """Return counts for 50,000 workers in 3,000 firms, which a few moves to nearby firms link."""
    rows, sizes = 500_000, [50_000, 3000]
    worker = rng.integers(sizes[0], size=rows)
    firm = (worker + rng.integers(-10, 11, rows) * (rng.random(rows) < 0.05)) % sizes[1]
    codes = np.column_stack([worker, firm]).astype(np.int32)
    indicators = counts(codes + [0, sizes[0]], sum(sizes))
    x = sparse.hstack([sparse.csr_matrix(rng.standard_normal((rows, 3))), indicators], "csr")
    return Problem(x, respond(rng, x, "poisson", spread=0.8), "poisson", factors=codes, numeric=3)


def clicks(rng: Generator, rows: int = 400_000) -> Problem:
    """Return 24 fields of 4 to a million levels, hashed into the columns."""
    cols = 1 << 20
    sizes = np.geomspace(4, 1e6, 24).astype(int)
    codes = np.column_stack([rng.integers(cols, size=size)[zipf(rng, size, rows, 1.1)] for size in sizes])
    x = counts(codes, cols)
    return Problem(
        x, respond(rng, x, "logistic", spread=1.3, bias=-2), "logistic", 10 / rows, intercept=False
    )


def dense(
    rng: Generator, rows: int, cols: int, loss: str, l2: float, latent: int = 0, **options: Any
) -> Problem:
    x = correlated(rng, rows, cols, 0.9 if latent else 0.5, latent)
    return Problem(x, respond(rng, x, loss), loss, l2, **options)


def sandals(_: Generator, rows: int = 30_000) -> Problem:
    """Return Fashion-MNIST's sandals against the rest."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        packed = Path(os.environ["SGD_FASHION"], name).read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    x = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:rows] / 255
    y = read("train-labels-idx1-ubyte.gz", 8)[:rows] == 5
    return Problem(x, y.astype(float), "hinge", 1e-3, intercept=False, gap=1e-4)


def topics(rng: Generator) -> Problem:
    """Return documents of 20 classes, in which a tenth of the words are the class's own."""
    rows, cols, length = 12_000, 60_000, 120
    y = rng.integers(20, size=rows)
    own = rng.integers(100, cols, size=(20, 5000))[
        y[:, None], zipf(rng, 5000, rows * length).reshape(rows, -1)
    ]
    words = np.where(rng.random(own.shape) < 0.1, own, zipf(rng, cols, own.size).reshape(own.shape))
    return Problem(tfidf(words, cols), y.astype(float), "softmax", 0.1 / rows)


def documents(rng: Generator, loss: str, **options: Any) -> Problem:
    x = text(rng, 50_000, 47_000)
    return Problem(x, respond(rng, x, loss, spread=6), loss, **options)


def quantile_factor(rng: Generator) -> Problem:
    """Return 3 numbers and a factor of 2,500 levels, less its first."""
    rows = 50_000
    indicators = counts(rng.integers(2500, size=(rows, 1)), 2500)[:, 1:]
    x = sparse.hstack([sparse.csr_matrix(rng.standard_normal((rows, 3))), indicators], "csr")
    return Problem(x, respond(rng, x, "quantile"), "quantile", gap=1e-4)


# liblinear penalises the intercept, so only a model through the origin has quite the same F.
WORKLOADS: dict[str, Callable[[Generator], Problem]] = {
    **{
        f"path-{shape}-{loss}": partial(path, shape=shape, loss=loss)
        for shape in ("tall", "mid", "wide", "sparse")
        for loss in ("squared", "logistic")
    },
    "dense-1500": partial(dense, rows=20_000, cols=1500, loss="logistic", l2=1e-4, latent=20),
    "dense-3000": partial(dense, rows=20_000, cols=3000, loss="logistic", l2=1e-4, latent=20),
    "ridge-tall": partial(dense, rows=100_000, cols=300, loss="squared", l2=1e-4),
    "ridge-mid": partial(dense, rows=10_000, cols=2500, loss="squared", l2=1e-4, latent=20),
    "ridge-wide": partial(dense, rows=500, cols=20_000, loss="squared", l2=1e-2, latent=20),
    "l1-text-origin": partial(documents, loss="logistic", l1=[5e-6], intercept=False),
    "topics": topics,
    "movers": movers,
    "clicks-origin": clicks,
    "svm-text": partial(documents, loss="hinge", l2=2e-5, gap=1e-4),
    "svm-text-origin": partial(documents, loss="hinge", l2=2e-5, intercept=False),
    "svm-dense-origin": partial(dense, rows=50_000, cols=100, loss="hinge", l2=1e-3, intercept=False),
    "svm-wide": partial(dense, rows=1000, cols=10_000, loss="hinge", l2=1e-1, latent=20, intercept=False),
    "svm-images": sandals,
    "quantile-tall": partial(dense, rows=500_000, cols=15, loss="quantile", l2=0, tau=0.9),
    "quantile-mid": partial(dense, rows=10_000, cols=200, loss="quantile", l2=0, tau=0.9),
    "quantile-factor": quantile_factor,
}

if __name__ == "__main__":
    WORKLOADS[sys.argv[1]](np.random.default_rng(1)).write(Path(sys.argv[2]))
