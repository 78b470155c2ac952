"""Logistic regression."""

from collections.abc import Iterator

from ..harness import WORKLOADS, BenchError, Row, go, peer

PACKAGE = "./internal/model/linear"

# Each workload's shape, the peers that come near to being fastest on it, and their seconds to spend.
CASES = {
    "toy": ("10,000 × 1", "newton-cg,newton-cholesky,liblinear,lbfgs", 1),
    "sms": ("5,574 × 8,713, sparse", "newton-cg,liblinear,liblinear-dual,sag", 1),
    "a9a": ("32,561 × 123, sparse", "newton-cg,newton-cholesky,liblinear", 2),
    "dense": ("1,000,000 × 100, correlated", "newton-cholesky", 20),
    "sparse": ("700,000 × 47,000", "liblinear-dual", 60),
}


def workload(name: str) -> tuple[object, ...]:
    """Write a workload if it is absent, and return the arguments that name it to the peer."""
    args = (name, 1, 0, "--dir", WORKLOADS)
    if not any((WORKLOADS / file).exists() for file in (f"{name}.svm", f"{name}-0.svm", f"{name}-0.X.npy")):
        peer("linear", "linear.py", *args, "--write-only")
    return args


def rows() -> Iterator[Row]:
    for name, (shape, peers, budget) in CASES.items():
        args = workload(name)
        ours = go(f"^BenchmarkLinearFit$/^{name}$", PACKAGE, count=2)[f"LinearFit/{name}"]
        lines = peer("linear", "linear.py", *args, "--peers", peers, "--budget", budget)
        reached = [(line["seconds_to_1e-6"], line["peer"]) for line in lines if line["seconds_to_1e-6"]]
        if not reached:
            raise BenchError(f"no peer reached the gap on {name} within {budget} s")
        seconds, fastest = min(reached)
        yield Row(f"`{name}`", shape, ours["s"], seconds, "s", fastest)
