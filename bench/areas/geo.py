"""Geostatistics: the whole call with ordering and neighbours, one thread unless stated."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer


def ours(case: str, threads: int = 1, count: int = 3) -> dict[str, float]:
    kind, _, name = case.partition("/")
    pattern = f"^BenchmarkGeostat{kind}$/^{name}$"
    return go(pattern, "./internal/model/gp", threads=threads, benchtime="1x", count=count)["Geostat" + case]


def brisc(workload: str) -> float:
    (line,) = peer("geo", "geo.R", workload, 1, "BRISC", "fit")
    return float(line["seconds"]["fit"])


def space_time() -> Iterator[Row]:
    # GpGp 0.5.1 is not on conda-forge, so its scores on the same splits are recorded.
    for name, gpgp in {"ozone2": 8.249, "jason3": 2.422}.items():
        fit, timeless = ours(f"HeldOut/{name}"), ours(f"HeldOut/{name}-timeless")
        yield Row(f"{name}, held out", fit["RMSE"], gpgp, "RMSE", "GpGp", 0.99)
        yield Row(f"{name}, fit", fit["s"], 2 * timeless["s"], "s", "2 fits without time", 1)


def borehole() -> Iterator[Row]:
    fit = ours("HeldOut/borehole")
    (line,) = peer("linear", "borehole.py", WORKLOADS / "borehole.json")
    yield Row("borehole, held out", fit["RMSE"], line["rmse"], "RMSE", "scikit-learn", 0.91)
    yield Row("borehole, fit", fit["s"], line["seconds"], "s", "scikit-learn", 5)


def rows() -> Iterator[Row]:
    precipitation = ours("Fit/precipitation")["s"]
    yield Row("precipitation, fit", precipitation, brisc("usprecip"), "s", "BRISC", 10)
    left_out = ours("Given/leave-one-out")["s"]
    yield Row("precipitation, leave-one-out", left_out, precipitation, "s", "our fit", 1)
    (gstat,) = peer("geo", "draws.R")
    yield Row("meuse, 100 draws", ours("Given/draws")["s"], gstat["seconds"], "s", "gstat", 10)
    yield from space_time()
    yield from borehole()
    heaton = ours("Fit/heaton")["s"]
    yield Row("Heaton, kriging", ours("Krige/heaton")["s"], 3 * heaton, "s", "3 fits", 1)
    yield Row("Heaton, Matérn fit", ours("Fit/heaton-matern")["s"], 4 * heaton, "s", "4 exponential fits", 1)
    yield Row("Heaton, fit on 2 threads", ours("Fit/heaton", threads=2)["s"], heaton, "s", "1 thread", 1.7)
    fit, both = ours("Fit/simulated-1000000", count=1), ours("Given/million", count=1)
    yield Row("a million sites, fit", fit["s"], 12 * heaton, "s", "12 Heaton fits", 1)
    yield Row("a million sites, fit and kriging", both["peak-MB"], 1000, "MB", "the limit", 1)
    yield Row("Heaton, fit", heaton, brisc("heaton"), "s", "BRISC", 50)
