"""Two MPI ranks over TCP against one, with one thread each."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer


def rows() -> Iterator[Row]:
    peer("linear", "linear.py", "dense", 1, 0, "--dir", WORKLOADS, "--write-only")
    fits = go("^BenchmarkFit$/(dense|fashion-local)", "./mpi", benchtime="1x", tags="mpi")
    for name, target in {"dense": 1.7, "fashion-local": 1.5}.items():
        one, two = (fits[f"Fit/{name}/ranks={ranks}"] for ranks in (1, 2))
        measure = "F" if name == "dense" else "test error"
        case = f"{name}, {measure} {two['quality']:.4g}"
        yield Row(case, two["s"], one["s"], "s", f"one rank, {one['quality']:.4g}", target)
