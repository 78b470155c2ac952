"""One pass over a file."""

from collections.abc import Iterator

from ..harness import WORKLOADS, BenchError, Row, go, peer

SAME_LOSS = 1.001  # a tenth of the test loss's standard error


def rows() -> Iterator[Row]:
    (theirs,) = peer("linear", "stream.py", WORKLOADS / "stream")
    timed = go("^BenchmarkClicks$", "./internal/method/online", benchtime="1x")
    for name, task in (("told", "Told the width, as the peer is"), ("surveyed", "After a pass to find it")):
        ours = timed[f"Clicks/{name}"]
        if ours["loss"] > SAME_LOSS * theirs["loss"]:
            raise BenchError(f"our test loss is {ours['loss']}, and the peer's {theirs['loss']}")
        yield Row(task, "a million hashed clicks", ours["s"], theirs["seconds"], "s", "Vowpal Wabbit")
