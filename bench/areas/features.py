"""Other features at several sizes, one thread, default settings on both sides."""

from collections.abc import Iterator

from ..harness import Row, go, peer


def rows() -> Iterator[Row]:
    timed = go("^BenchmarkFeature$", benchtime="200ms", count=1)
    ours = {name.removeprefix("Feature/"): metrics["s"] for name, metrics in timed.items()}
    for environment in ("linear", "nnet"):  # only the second has PyTorch
        cases = sorted(
            (case for case in ours if case.startswith("step-") == (environment == "nnet")),
            key=lambda case: case.partition("/")[0],
        )
        for line in peer(environment, "features.py", *cases):
            case = line["case"].replace("/", ", ").replace("0x", "0 × ").replace("1x", "1 × ")
            target = 1.5 if line["case"].startswith("stream-nil") else None
            yield Row(case, 1000 * ours[line["case"]], 1000 * line["s"], "ms", line["peer"], target)
