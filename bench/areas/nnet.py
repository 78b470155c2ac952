"""Training neural networks."""

import os
from collections.abc import Iterator

from ..harness import Row, go, peer

PACKAGE = "./internal/model/mlp"
MODES = (("float32", 1), ("float64", 1), ("float32", 2))
TARGETS = {  # one for each mode
    "regression": (8, 6, 8),
    "zip-deep": (4, 2, 3),
    "zip-wide": (1.2, 1.5, 2),
    "fashion": (1, 1.4, 1.2),
}


def rows() -> Iterator[Row]:
    for workload, targets in TARGETS.items():
        for (dtype, threads), target in zip(MODES, targets, strict=True):
            case = f"{workload}/{dtype}/threads={threads}"
            large = workload == "fashion"
            ours = go(f"^BenchmarkNetworkEpoch$/{case}", PACKAGE, threads=threads, benchtime="300ms", count=2)
            lines = peer(
                "nnet", "nnet.py", workload, "--peer", "jax", "torch", "sklearn",
                "--dtype", dtype, "--threads", threads, "--epochs", 2 if large else 4,
                "--fashion-dir", os.environ.get("SGD_FASHION"), threads=threads,
            )  # fmt: skip
            for rule in ("momentum", "adam"):
                rates = {line["peer"]: line["samples_per_s"] for line in lines if line["optimizer"] == rule}
                best = max(rates, key=rates.__getitem__)
                rate = ours[f"NetworkEpoch/{case}/{rule}"]["rows/s"]
                name = f"{workload}, {dtype}, {threads} thread{'s' * (threads > 1)}, {rule}"
                yield Row(name, rate, rates[best], "rows/s", best, target)
                if large and (dtype, threads, rule) == ("float32", 1, "adam"):
                    yield from time_to_accuracy(ten_epochs=10 * 60_000 / rates["jax"])


def time_to_accuracy(ten_epochs: float) -> Iterator[Row]:
    fit = go("^BenchmarkNetworkFashionFit$", PACKAGE, benchtime="1x", count=1)["NetworkFashionFit"]
    yield Row("fashion, Fit with 3 epochs", fit["s"], ten_epochs, "s", "jax, 10 epochs", 3)
    yield Row("fashion, its test error", fit["%error"], 11.6, "%", "the peers' usual", 1)
