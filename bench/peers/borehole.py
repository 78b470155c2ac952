"""Fit scikit-learn's Gaussian process, with a Matérn 2.5 range for each input, to the borehole function.

    python borehole.py FILE

The file is a JSON list of rows of eight inputs and a response, end to end. The first 300 are for the fit.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern


def main() -> None:
    rows = np.array(json.loads(Path(sys.argv[1]).read_text())).reshape(-1, 9)
    x, y, n = rows[:, :8], rows[:, 8], 300
    x = (x - x[:n].mean(axis=0)) / x[:n].std(axis=0)
    warnings.simplefilter("ignore")  # some ranges end at their limit
    model = GaussianProcessRegressor(ConstantKernel() * Matern(np.ones(8), nu=2.5), normalize_y=True)
    start = time.process_time()
    model.fit(x[:n], y[:n])
    seconds = time.process_time() - start
    rmse = np.sqrt(np.mean((model.predict(x[n:]) - y[n:]) ** 2))
    print(json.dumps({"seconds": seconds, "rmse": float(rmse)}))


if __name__ == "__main__":
    main()
