"""Automatic differentiation."""

from collections.abc import Iterator

from ..harness import Row, go, peer

MODELS = {
    "regression": ("Nonlinear regression", "5 parameters"),
    "mixture": ("Gaussian mixture", "5 in 4 dimensions"),
    "factorisation": ("Matrix factorisation", "943 × 1,682, rank 16"),
    "autoencoder": ("Autoencoder", "256-8-256"),
}


def rows() -> Iterator[Row]:
    ours = go(
        "^BenchmarkAdam$//autodiff", "./autodiff", benchtime="1024x", count=18
    )  # as many as the peer takes
    for line in peer("nnet", "autodiff.py", "float64"):
        step = ours[f"Adam/{line['workload']}/autodiff"]["s"]
        yield Row(*MODELS[line["workload"]], step * 1e6, line["seconds"] * 1e6, "µs", "JAX")
