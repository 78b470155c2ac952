"""Score scikit-learn's gradient boosting, with default settings, on raw tables.

It reads $SGD_DATA, and writes three splits of each table to $SGD_BENCH_DIR/tables for our side.
It prints a JSON line for each, with the test log loss or RMSE and the CPU seconds of the fit.
"""

import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

TABLES: dict[str, tuple[str, bool, list[str]]] = {  # target, whether it is a class, columns left out
    "tables/autoclaim": ("CLM_FLAG", True, ["POLICYNO", "PLCYDATE", "CLM_AMT"]),
    "tables/credit_data": ("Status", True, []),
    "tables/mlc_churn": ("churn", True, []),
    "tables/ames": ("Sale_Price", False, []),
    "tables/check_times": ("check_time", False, ["package", "status"]),
    "linear/housing": ("median_house_value", False, []),
}


def boost(frame: pd.DataFrame, target: str, classify: bool, test: np.ndarray) -> tuple[float, float]:
    """Return the test loss and the seconds of the fit."""
    x, y = frame.drop(columns=target), frame[target]
    x = x.astype({name: "category" for name in x if not pd.api.types.is_numeric_dtype(x[name])})
    model = (HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor)(random_state=0)
    start = time.process_time()
    model.fit(x[~test], y[~test])
    seconds = time.process_time() - start
    if classify:
        return log_loss(y[test], model.predict_proba(x[test]), labels=model.classes_), seconds
    return root_mean_squared_error(y[test], model.predict(x[test])), seconds


def main() -> None:
    folder = Path(os.environ["SGD_BENCH_DIR"], "tables")
    folder.mkdir(parents=True, exist_ok=True)
    index = []
    for path, (target, classify, unused) in TABLES.items():
        source = Path(os.environ["SGD_DATA"], f"{path}.csv.gz")
        frame = pd.read_csv(source, keep_default_na=False, na_values=["", "NA", "null"]).drop(columns=unused)
        for seed in range(3):
            name = f"{Path(path).name}.{seed}"
            test = np.random.default_rng(seed).permutation(len(frame)) < len(frame) // 5
            frame[~test].to_csv(folder / f"{name}.train.csv", index=False)
            frame[test].to_csv(folder / f"{name}.test.csv", index=False)
            index.append({"name": name, "target": target, "classify": classify})
            loss, seconds = boost(frame, target, classify, test)
            print(json.dumps({"name": name, "table": Path(path).name, "loss": loss, "seconds": seconds}))
    (folder / "index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    main()
