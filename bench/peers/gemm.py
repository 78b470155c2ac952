"""Time the matrix product of NumPy's BLAS.

    python gemm.py float32 NN-128x256x784 TN-784x256x128

A shape gives the transposes of A and B, then m, n and k. Prints one JSON line for each.
One call of matmul repeats the product many times, so that Python's overhead is left out.
"""

import json
import sys
import timeit

import numpy as np
from numpy.lib.stride_tricks import as_strided
from threadpoolctl import threadpool_info


def gflops(dtype: str, shape: str) -> float:
    transposes, sizes = shape.split("-")
    m, n, k = map(int, sizes.split("x"))
    repeats = 1 + 10**9 // (2 * m * n * k + 10_000)
    rng = np.random.default_rng(0)

    def repeated(rows: int, cols: int, transpose: str) -> np.ndarray:
        x = rng.uniform(-1, 1, (rows, cols)).astype(dtype, order="F" if transpose == "T" else "C")
        return as_strided(x, (repeats, rows, cols), (0, *x.strides))

    a, b, c = repeated(m, k, transposes[0]), repeated(k, n, transposes[1]), repeated(m, n, "N")
    seconds = min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=5, repeat=3)) / 5
    return 2 * m * n * k * repeats / seconds / 1e9


def main() -> None:
    dtype, *shapes = sys.argv[1:]
    blas = next(pool["internal_api"] for pool in threadpool_info() if pool["user_api"] == "blas")
    for shape in shapes:
        print(json.dumps({"shape": shape, "blas": blas, "gflop_per_s": gflops(dtype, shape)}), flush=True)


if __name__ == "__main__":
    main()
