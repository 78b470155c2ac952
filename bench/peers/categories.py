"""Times polars making a matrix of numbers and indicators from a file, which it first writes if it is absent.

python categories.py FILE
"""

import json
import sys
import timeit
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 1_000_000
LEVELS = (2, 3, 5, 8, 12, 30)


def write(path: Path) -> None:
    """Write a label, 6 numbers and 6 categories, whose levels' shares fall as 1/rank."""
    rng = np.random.default_rng(1)
    numbers = rng.standard_normal((ROWS, 6)).tolist()
    shares = [1 / np.arange(1, size + 1) for size in LEVELS]
    codes = np.column_stack([rng.choice(len(p), ROWS, p=p / p.sum()) for p in shares]).tolist()
    line = "%d" + ",%.6g" * 6 + ",level_%d" * 6 + "\n"
    with path.open("w") as file:
        print("y", *(f"{kind}{j}" for kind in "xc" for j in range(6)), sep=",", file=file)
        file.writelines(line % (x[0] + x[1] > 0, *x, *c) for x, c in zip(numbers, codes, strict=True))


def main() -> None:
    path = Path(sys.argv[1])
    if not path.exists():
        write(path)
    words = [f"c{j}" for j in range(len(LEVELS))]
    kinds = dict.fromkeys(words, pl.Categorical)

    def read() -> object:
        return pl.read_csv(path, schema_overrides=kinds).to_dummies(words).to_numpy()

    print(json.dumps({"s": min(timeit.repeat(read, number=1, repeat=5))}))


if __name__ == "__main__":
    main()
