"""Time one pass of Vowpal Wabbit over a text file of hashed clicks:  python stream.py FOLDER.

If they are missing, it writes the rows there for both sides, and the test rows for ours.
It prints a JSON line with the test log loss and the least CPU seconds of a few passes.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from vowpalwabbit import Workspace
from workloads import clicks

TRAIN, TEST, BITS, RATE, REPEATS = 1_000_000, 20_000, 21, 0.2, 3


def write(folder: Path) -> None:
    problem = clicks(np.random.default_rng(1), TRAIN + TEST)
    x, labels = problem.x, (2 * problem.y - 1).astype(int)
    assert not isinstance(x, np.ndarray)
    rows = [" ".join(map(str, row.tolist())) for row in np.split(x.indices + 1, x.indptr[1:-1])]
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in (("train", slice(TRAIN)), ("test", slice(TRAIN, None))):
        pairs = list(zip(labels[part], rows[part], strict=True))
        with (folder / f"{name}.svm").open("w") as ours, (folder / f"{name}.vw").open("w") as theirs:
            ours.writelines(f"{y} {row.replace(' ', ':1 ')}:1\n" for y, row in pairs)
            theirs.writelines(f"{y} | {row}\n" for y, row in pairs)


def main() -> None:
    folder = Path(sys.argv[1])
    if not (folder / "test.vw").exists():
        write(folder)
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        model = Workspace(data=str(folder / "train.vw"), b=BITS, loss_function="logistic", l=RATE, quiet=True)
        model.run_parser()
        seconds.append(time.process_time() - start)
    rows = [line.split(" ", 1) for line in (folder / "test.vw").read_text().splitlines()]
    margins = np.array([int(label) * model.predict(features) for label, features in rows])
    print(json.dumps({"seconds": min(seconds), "loss": np.logaddexp(0, -margins).mean()}))


if __name__ == "__main__":
    main()
