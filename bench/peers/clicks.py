"""Time one epoch of a net with 64 hidden units on hashed clicks, by PyTorch's SparseAdam.

It writes the rows to $SGD_BENCH_DIR/clicks.svm for our side, and prints a JSON line
with the test log loss and the CPU seconds of the epoch.
"""

import json
import os
import time
from pathlib import Path

import numpy as np
import torch
from scipy import sparse, special
from sklearn.datasets import dump_svmlight_file
from torch import nn

TRAIN, TEST, COLUMNS, FIELDS, UNITS, BATCH = 100_000, 20_000, 1 << 18, 24, 64, 256


def clicks(rng: np.random.Generator, rows: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Return fields of 4 to a million levels, a few common and most rare, hashed into the columns."""
    fields = []
    for levels in np.geomspace(4, 1e6, FIELDS).astype(int):
        shares = (np.arange(levels) + 3.0) ** -1.1
        fields.append(rng.choice(rng.integers(COLUMNS, size=levels), rows, p=shares / shares.sum()))
    places = np.repeat(np.arange(rows), FIELDS), np.column_stack(fields).ravel()
    x = sparse.csr_matrix((np.ones(rows * FIELDS, np.float32), places), (rows, COLUMNS))
    z = x @ rng.standard_normal(COLUMNS)
    return x, (rng.random(rows) < special.expit(1.3 * (z - z.mean()) / z.std() - 2)).astype(np.int64)


def main() -> None:
    rng = np.random.default_rng(1)
    x, y = clicks(rng, TRAIN + TEST)
    dump_svmlight_file(x, y, str(Path(os.environ["SGD_BENCH_DIR"], "clicks.svm")), zero_based=False)

    torch.set_num_threads(1)
    torch.manual_seed(0)
    first = nn.EmbeddingBag(COLUMNS, UNITS, mode="sum", sparse=True)
    nn.init.normal_(first.weight, std=0.01)
    rest = nn.Sequential(nn.ReLU(), nn.Linear(UNITS, 2))
    rules = [torch.optim.Adam(rest.parameters(), fused=True), torch.optim.SparseAdam(first.parameters())]

    def loss(rows: np.ndarray) -> torch.Tensor:
        batch = x[rows]
        units = first(*map(torch.from_numpy, (batch.indices, batch.indptr[:-1], batch.data)))
        return nn.functional.cross_entropy(rest(units), torch.from_numpy(y[rows]))

    start = time.process_time()
    for rows in np.array_split(rng.permutation(TRAIN), TRAIN // BATCH):
        loss(rows).backward()
        for rule in rules:
            rule.step()
            rule.zero_grad()
    seconds = time.process_time() - start
    print(json.dumps({"seconds": seconds, "loss": loss(np.arange(TRAIN, TRAIN + TEST)).item()}))


if __name__ == "__main__":
    main()
