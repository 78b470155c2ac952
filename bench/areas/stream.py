"""One pass of a logistic stream over a text file of a million hashed clicks, on one thread."""

from collections.abc import Iterator

from ..harness import WORKLOADS, BenchError, Row, go, peer

SAME_LOSS = 1.001  # a tenth of the test loss's standard error


def rows() -> Iterator[Row]:
    (theirs,) = peer("linear", "stream.py", WORKLOADS / "stream")
    timed = go("^BenchmarkClicks$", "./internal/method/online", benchtime="1x")
    for name, case in (("told", "told the width, as the peer is"), ("surveyed", "after a pass to find it")):
        ours = timed[f"Clicks/{name}"]
        if ours["loss"] > SAME_LOSS * theirs["loss"]:
            raise BenchError(f"our test loss is {ours['loss']}, and the peer's {theirs['loss']}")
        yield Row(f"stream, {case}", ours["s"], theirs["seconds"], "s", "Vowpal Wabbit", 1.5)
