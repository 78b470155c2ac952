"""One more epoch of plain logistic SGD, batches of 1, one thread."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer

TARGETS = {"toy": 2.0, "sms": 2.0, "a9a": 4.0, "dense": 4.0, "sparse": 2.5}


def rows() -> Iterator[Row]:
    for name, target in TARGETS.items():
        workload = (name, 1, 0, "--dir", WORKLOADS)
        if not any(
            (WORKLOADS / file).exists() for file in (f"{name}.svm", f"{name}-0.svm", f"{name}-0.X.npy")
        ):
            peer("linear", "linear.py", *workload, "--write-only")
        timed = go(f"^BenchmarkEpoch$/^{name}$", "./internal/model/linear", benchtime="4x", count=1)
        ours = timed[f"Epoch/{name}"]
        budget = 5 if name in ("dense", "sparse") else 1  # seconds
        (theirs,) = peer("linear", "linear.py", *workload, "--peers", "sgd", "--budget", budget)
        yield Row(name, ours["s/epoch"], theirs["seconds_per_epoch"], "s", "SGDClassifier", target)
