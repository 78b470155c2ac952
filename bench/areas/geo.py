"""Geostatistics."""

from collections.abc import Iterator

from ..harness import WORKLOADS, Row, go, peer


def ours(case: str) -> dict[str, float]:
    kind, _, name = case.partition("/")
    pattern = f"^BenchmarkGeostat{kind}$/^{name}$"
    return go(pattern, "./internal/model/gp", benchtime="1x")["Geostat" + case]


def brisc(workload: str) -> float:
    (line,) = peer("geo", "geo.R", workload, 1, "BRISC", "fit")
    return float(line["seconds"]["fit"])


def rows() -> Iterator[Row]:
    yield Row(
        "Fit, precipitation", "5,906 sites", ours("Fit/precipitation")["s"], brisc("usprecip"), "s", "BRISC"
    )
    yield Row("Fit, Heaton", "105,569 sites", ours("Fit/heaton")["s"], brisc("heaton"), "s", "BRISC")
    (gstat,) = peer("geo", "draws.R")
    yield Row("100 conditional draws", "meuse", ours("Given/draws")["s"], gstat["seconds"], "s", "gstat")

    fit = ours("HeldOut/borehole")
    (line,) = peer("linear", "borehole.py", WORKLOADS / "borehole.json")
    yield Row("Fit, a simulator", "borehole", fit["s"], line["seconds"], "s", "scikit-learn")
    yield Row("Its error on new inputs", "borehole", fit["RMSE"], line["rmse"], "RMSE", "scikit-learn")

    # GpGp 0.5.1 is not on conda-forge, so its scores on the same splits are recorded.
    for name, gpgp in {"ozone2": 8.249, "jason3": 2.422}.items():
        yield Row("Error in space and time", name, ours(f"HeldOut/{name}")["RMSE"], gpgp, "RMSE", "GpGp")
