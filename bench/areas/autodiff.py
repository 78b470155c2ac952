"""Automatic differentiation: the time of one step, on one thread."""

from collections.abc import Iterator

from ..harness import Row, go, peer

PACKAGE = "./autodiff"
NEAR_HAND = 1 / 1.5


def rows() -> Iterator[Row]:
    steps_of_adam = go("^BenchmarkAdam$", PACKAGE, benchtime="1024x", count=18)  # as many as the peer takes
    ours = {name: metrics["s"] * 1e6 for name, metrics in steps_of_adam.items()}
    for line in peer("nnet", "autodiff.py", "float64"):
        case = line["workload"]
        step = ours[f"Adam/{case}/autodiff"]
        yield Row(case, step, line["seconds"] * 1e6, "µs", "jax", 2)
        yield Row(case, step, ours[f"Adam/{case}/hand"], "µs", "by hand", NEAR_HAND)
    for rule, case, steps, pairs in (("plain", "plain rate", 300_000, 1), ("lazy", "lazy Adam", 1000, 256)):
        both = go(f"^BenchmarkSkipGram$/{rule}", PACKAGE, benchtime=f"{steps}x", count=2)
        step, hand = (both[f"SkipGram/{rule}/{way}"]["s"] * 1e6 / pairs for way in ("autodiff", "hand"))
        yield Row(f"skip-gram, {case}, a pair", step, hand, "µs", "by hand", NEAR_HAND)
