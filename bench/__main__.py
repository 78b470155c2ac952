"""Time sgd and its peers in turn, and print the ratios as Markdown.

Run it from the repository's root. It needs Linux, Go and micromamba, and reads:

  SGD_DATA       the folder of data sets
  SGD_FASHION    the folder of Fashion-MNIST
  SGD_PEERS      where the peers are installed on first use (default: ~/.cache/sgd/peers)
  SGD_BENCH_DIR  where generated workloads are kept (default: ~/.cache/sgd/workloads)

The area "specialists" can be cut to the cases that match patterns, as in specialists:topics:ridge-*.
"""

import argparse
import importlib
import pkgutil
import sys

from . import areas
from .harness import BenchError, Row


def figure(value: float) -> str:
    """Three significant digits, with no exponent on large numbers."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def markdown(row: Row) -> str:
    target = ""
    if row.target is not None:
        target = f"{figure(row.target)}×" + ("" if row.ratio >= row.target else " **missed**")
    ours, theirs = (f"{figure(value)} {row.unit}" for value in (row.ours, row.theirs))
    return f"| {row.case} | {ours} | {row.peer} | {theirs} | {figure(row.ratio)}× | {target} |"


def report(choice: str) -> None:
    """Print an area's table, under the first line of its docstring."""
    name, *cases = choice.split(":")
    area = importlib.import_module(f"{areas.__name__}.{name}")
    print(f"### {(area.__doc__ or name).splitlines()[0].rstrip('.')}\n")
    print("| case | sgd | against | theirs | ratio | target |")
    print("| --- | ---: | --- | ---: | ---: | --- |", flush=True)
    for row in area.rows(*cases):
        print(markdown(row), flush=True)


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(areas.__path__)]
    parser = argparse.ArgumentParser(
        "python3 -m bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("area", nargs="*", default=known, help=f"default: {' '.join(known)}")
    chosen = parser.parse_args().area
    if unknown := {choice.partition(":")[0] for choice in chosen} - set(known):
        parser.error(f"no area {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    status = 0
    for name in chosen:
        try:
            report(name)
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
        print()
    return status


if __name__ == "__main__":
    sys.exit(main())
