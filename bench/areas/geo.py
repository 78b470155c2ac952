"""Geostatistics: the whole call with ordering and neighbours, one thread unless stated."""

from collections.abc import Iterator

from ..harness import Row, go, peer


def ours(case: str, threads: int = 1, count: int = 3) -> dict[str, float]:
    kind, _, name = case.partition("/")
    pattern = f"^BenchmarkGeostat{kind}$/^{name}$"
    return go(pattern, "./internal/model/gp", threads=threads, benchtime="1x", count=count)["Geostat" + case]


def brisc(workload: str) -> float:
    (line,) = peer("geo", "geo.R", workload, 1, "BRISC", "fit")
    return float(line["seconds"]["fit"])


def rows() -> Iterator[Row]:
    yield Row("precipitation, fit", ours("Fit/precipitation")["s"], brisc("usprecip"), "s", "BRISC", 10)
    heaton = ours("Fit/heaton")["s"]
    yield Row("Heaton, kriging", ours("Krige/heaton")["s"], heaton, "s", "our fit", 1)
    yield Row("Heaton, Matérn fit", ours("Fit/heaton-matern")["s"], 4 * heaton, "s", "4 exponential fits", 1)
    yield Row("Heaton, fit on 2 threads", ours("Fit/heaton", threads=2)["s"], heaton, "s", "1 thread", 1.7)
    million = ours("Fit/simulated-1000000", count=1)
    yield Row("a million sites, fit", million["s"], 12 * heaton, "s", "12 Heaton fits", 1)
    yield Row("a million sites, memory", million["peak-MB"], 1000, "MB", "the limit", 1)
    yield Row("Heaton, fit", heaton, brisc("heaton"), "s", "BRISC", 40)
