"""Runs Go benchmarks and the peers' scripts, and compares their results."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sgd")
PEERS = Path(os.environ.get("SGD_PEERS") or CACHE / "peers").resolve()
WORKLOADS = Path(os.environ.get("SGD_BENCH_DIR") or CACHE / "workloads").resolve()

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")

ENVIRONMENTS = {
    "linear": ["scikit-learn", "statsmodels", "vowpalwabbit", "pandas", "polars", "setuptools<80"],
    "nnet": ["pytorch-cpu", "jax", "optax", "scikit-learn"],
    "geo": ["r-fields", "r-brisc", "r-gstat", "r-jsonlite"],
    "glmnet": ["r-glmnet", "r-fixest", "r-quantreg", "r-jsonlite"],
}


class BenchError(Exception):
    """A measurement could not be taken."""


@dataclass(frozen=True)
class Row:
    """One comparison. A unit that ends in "/s" is a rate; any other is a cost.

    The cases of one task share a line of the table.
    """

    task: str
    case: str
    ours: float
    theirs: float
    unit: str
    peer: str

    @property
    def ratio(self) -> float:
        """How many times better we are."""
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours


def run(*command: str | Path, threads: int = 1) -> str:
    """Run a command in the repository's root, on so many threads, and return its output."""
    words = [str(word) for word in command]
    print(shlex.join(words), file=sys.stderr)
    WORKLOADS.mkdir(parents=True, exist_ok=True)
    env = os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)) | {"SGD_BENCH_DIR": str(WORKLOADS)}
    try:
        done = subprocess.run(words, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True, check=False)
    except FileNotFoundError as error:
        raise BenchError(f"{words[0]} is not installed") from error
    if done.returncode:
        raise BenchError(f"{words[0]} failed\n{done.stdout}")
    return done.stdout


def go(
    pattern: str,
    package: str = ".",
    *,
    threads: int = 1,
    benchtime: str = "1s",
    count: int = 3,
) -> dict[str, dict[str, float]]:
    """Run the Go benchmarks that match, and return the metrics of each one's fastest run.

    BenchmarkFit/a9a is found under "Fit/a9a". Its metrics are keyed by unit, and "s" is
    ns/op in seconds.
    """
    flags = [f"-bench={pattern}", f"-cpu={threads}", f"-benchtime={benchtime}", f"-count={count}"]
    results: dict[str, dict[str, float]] = {}
    for line in run("go", "test", "-run=^$", "-timeout=0", *flags, package).splitlines():
        if line.startswith("Benchmark") and "ns/op" in line:
            name, _, *fields = line.split()
            name = name.removeprefix("Benchmark").removesuffix(f"-{threads}" if threads > 1 else "")
            metrics = dict(zip(fields[1::2], map(float, fields[::2]), strict=True))
            metrics["s"] = metrics["ns/op"] / 1e9
            results[name] = min(results.get(name, metrics), metrics, key=lambda m: m["s"])
    if not results:
        raise BenchError(f"no benchmark ran for {pattern}: are SGD_DATA and SGD_FASHION set?")
    return results


def peer(environment: str, script: str, *args: object, threads: int = 1) -> list[dict[str, Any]]:
    """Run a script of bench/peers, and return the JSON lines that it prints."""
    prefix = PEERS / environment
    if not prefix.exists():
        run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *ENVIRONMENTS[environment])
    program = prefix / "bin" / ("Rscript" if script.endswith(".R") else "python")
    output = run(program, ROOT / "bench" / "peers" / script, *map(str, args), threads=threads)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]
