"""Times the fastest reader of each of some files, which it first writes if they are absent.

python readers.py DIR
"""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

READERS: dict[str, dict[str, Callable[[str], object]]] = {
    ".csv": {"pandas": pd.read_csv, "polars": lambda path: pl.read_csv(path).to_numpy()},
    ".svm": {"scikit-learn": load_svmlight_file},
    ".npy": {"NumPy": np.load},
}


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)

    def table(name: str, x: object, digits: str | None = None) -> None:
        pd.DataFrame(x).add_prefix("x").to_csv(folder / name, index=False, float_format=digits)

    table("17-digits.csv", rng.normal(size=(30_000, 50)))
    table("6-digits.csv", rng.normal(size=(60_000, 50)) * 10.0 ** rng.integers(0, 4, 50), "%.6g")
    table("6-digits.csv.gz", rng.normal(size=(30_000, 50)), "%.6g")
    table("pixels.csv", rng.integers(0, 256, size=(5_000, 784)) * (rng.random((5_000, 784)) < 0.4))
    table("narrow.csv", rng.uniform(-90, 90, size=(500_000, 3)), "%.5f")
    table("small.csv", rng.normal(size=(100, 10)), "%.6g")
    labels = rng.choice([-1, 1], 20_000)
    x = sparse.random(20_000, 100_000, density=5e-4, rng=rng, format="csr")
    dump_svmlight_file(x, labels, str(folder / "reals.svm"))
    dump_svmlight_file(x.ceil().astype(int), labels, str(folder / "indicators.svm"), zero_based=False)
    np.save(folder / "array.npy", rng.normal(size=(100_000, 50)))


def main() -> None:
    folder = Path(sys.argv[1])
    if not (folder / "array.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
    for path in sorted(folder.iterdir()):
        seconds, name = min(
            (min(timeit.repeat(partial(read, str(path)), number=1, repeat=3)), name)
            for name, read in READERS[path.suffixes[0]].items()
        )
        print(
            json.dumps(
                {"file": path.name, "peer": name, "megabytes": path.stat().st_size / 1e6, "s": seconds}
            )
        )


if __name__ == "__main__":
    main()
