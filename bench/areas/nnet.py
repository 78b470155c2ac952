"""Training neural networks."""

import os
from collections.abc import Iterator

from ..harness import Row, go, peer

PACKAGE = "./internal/model/mlp"
MODES = (("float32", 1), ("float64", 1), ("float32", 2))
SHAPES = {
    "regression": "10-20-1, batches of 5",
    "zip-deep": "256-15-15-15-10, batches of 32",
    "zip-wide": "256-128-10, batches of 64",
    "fashion": "784-256-10, batches of 128",
}
PEERS = {"jax": "JAX", "torch": "PyTorch", "sklearn": "scikit-learn"}


def rows() -> Iterator[Row]:
    for workload, shape in SHAPES.items():
        for dtype, threads in MODES:
            case = f"{workload}/{dtype}/threads={threads}"
            large = workload == "fashion"
            ours = go(f"^BenchmarkNetworkEpoch$/{case}", PACKAGE, threads=threads, benchtime="300ms", count=2)
            lines = peer(
                "nnet", "nnet.py", workload, "--peer", *PEERS,
                "--dtype", dtype, "--threads", threads, "--epochs", 2 if large else 4,
                "--fashion-dir", os.environ.get("SGD_FASHION"), threads=threads,
            )  # fmt: skip
            for rule in ("momentum", "adam"):
                rates = {line["peer"]: line["samples_per_s"] for line in lines if line["optimizer"] == rule}
                best = max(rates, key=rates.__getitem__)
                rate = ours[f"NetworkEpoch/{case}/{rule}"]["rows/s"]
                mode = f"{dtype}, {rule}, {threads} thread{'s' * (threads > 1)}"
                yield Row(shape, mode, rate, rates[best], "rows/s", PEERS[best])
