"""Matrix products of the nets' layers, one thread."""

from collections.abc import Iterator

from ..harness import Row, go, peer


def rows() -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        ours = go(f"^BenchmarkGemmLayers$/{dtype}", "./internal/compute/simd", benchtime="100ms")
        shapes = {name.rpartition("/")[2]: metrics["GFLOP/s"] for name, metrics in ours.items()}
        for line in peer("linear", "gemm.py", dtype, *shapes):
            shape = line["shape"]
            yield Row(f"{dtype} {shape}", shapes[shape], line["gflop_per_s"], "GFLOP/s", line["blas"], 0.75)
