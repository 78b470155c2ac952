"""Time sgd and its peers in turn, and print the tables of docs/performance.md.

Run it from the repository's root. It needs Linux, Go and micromamba, and reads:

  SGD_DATA       the folder of data sets
  SGD_FASHION    the folder of Fashion-MNIST
  SGD_PEERS      where the peers are installed on first use (default: ~/.cache/sgd/peers)
  SGD_BENCH_DIR  where generated workloads are kept (default: ~/.cache/sgd/workloads)

Each case's own figures go to standard error.
The area "specialists" can be cut to the cases that match patterns, as in specialists:topics:ridge-*.
"""

import argparse
import importlib
import pkgutil
import sys

from . import areas, report
from .harness import BenchError


def measure(choice: str) -> tuple[str, str]:
    """Return an area's heading, which is the first line of its docstring, and its table."""
    name, *cases = choice.split(":")
    area = importlib.import_module(f"{areas.__name__}.{name}")
    rows = []
    for row in area.rows(*cases):
        print(report.line([row]), file=sys.stderr)
        rows.append(row)
    return f"## {(area.__doc__ or name).splitlines()[0].rstrip('.')}", report.table(rows)


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(areas.__path__)]
    parser = argparse.ArgumentParser(
        "python3 -m bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("area", nargs="*", default=known, help=f"default: {' '.join(known)}")
    parser.add_argument("--write", action="store_true", help="also replace the tables in docs/performance.md")
    args = parser.parse_args()
    if unknown := {choice.partition(":")[0] for choice in args.area} - set(known):
        parser.error(f"no area {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if args.write and set(args.area) - set(known):
        parser.error("--write takes whole areas")
    status = 0
    for name in args.area:
        try:
            heading, table = measure(name)
            print(f"{heading}\n\n{table}", flush=True)
            if args.write:
                report.write(heading, table)
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
