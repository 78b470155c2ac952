"""Logistic regression to a relative gap of 1e-6: the whole call of Fit."""

from collections.abc import Iterator

from ..harness import WORKLOADS, BenchError, Row, go, peer

# Each workload's target, the peers that come near to being fastest on it, and their seconds to spend.
CASES = {
    "toy": (4.0, "newton-cg,newton-cholesky,liblinear,lbfgs", 1),
    "sms": (2.0, "newton-cg,liblinear,liblinear-dual,sag", 1),
    "a9a": (4.0, "newton-cg,newton-cholesky,liblinear", 2),
    "dense": (5.0, "newton-cholesky", 20),
    "sparse": (3.0, "liblinear-dual", 60),
}


def fit(name: str, threads: int = 1) -> dict[str, float]:
    timed = go(f"^BenchmarkLinearFit$/^{name}$", "./internal/model/linear", threads=threads, count=2)
    return timed[f"LinearFit/{name}"]


def rows() -> Iterator[Row]:
    for name, (target, peers, budget) in CASES.items():
        workload = (name, 1, 0, "--dir", WORKLOADS)
        if not any(
            (WORKLOADS / file).exists() for file in (f"{name}.svm", f"{name}-0.svm", f"{name}-0.X.npy")
        ):
            peer("linear", "linear.py", *workload, "--write-only")
        ours = fit(name)
        lines = peer("linear", "linear.py", *workload, "--peers", peers, "--budget", budget)
        reached = [(line["seconds_to_1e-6"], line["peer"]) for line in lines if line["seconds_to_1e-6"]]
        if not reached:
            raise BenchError(f"no peer reached the gap on {name} within {budget} s")
        seconds, fastest = min(reached)
        yield Row(name, ours["s"], seconds, "s", fastest, target)
        if name == "dense":
            yield Row("dense, two workers", fit(name, 2)["s"], ours["s"], "s", "one worker", 1.5)
            yield Row("dense, memory allocated", ours["MB"], 0.2 * 800, "MB", "a fifth of the data", 1.0)
