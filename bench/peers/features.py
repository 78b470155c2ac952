"""Time the Python peers of the features that have no script of their own.

    python features.py ridge/10000x20 step-adam/1x1000000

A case is a feature and a shape. Prints one JSON line for each. Every peer keeps its default
tolerance, which for the smooth losses is looser than ours.
"""

import json
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import linear_model as lm
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

Job = tuple[str, Callable[[], object]]  # the peer's name, and one call of it


def simulate(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns with a correlation of 1/2, and coefficients 1, -1/2, 1/3 and so on."""
    rng = np.random.default_rng(1)
    x = (rng.standard_normal((n, 1)) + rng.standard_normal((n, d))) / np.sqrt(2)
    return x, x @ ((-1.0) ** np.arange(d) / np.arange(1, d + 1)) + rng.standard_normal(n)


def step(rule: str, d: int) -> Job:
    import torch

    theta = torch.zeros(d, dtype=torch.float64)
    theta.grad = torch.randn(d, dtype=torch.float64)
    make = {
        "momentum": partial(torch.optim.SGD, momentum=0.9, fused=True),
        "adagrad": partial(torch.optim.Adagrad, fused=True),
        "rmsprop": torch.optim.RMSprop,
        "adam": partial(torch.optim.Adam, fused=True),
    }[rule]
    return "PyTorch", make([theta], lr=0.01).step


def own_objective(x: np.ndarray, label: np.ndarray) -> Job:
    def value_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
        w, z = theta[1:], x @ theta[1:] + theta[0]
        slopes = (expit(z) - label) / len(z)
        value = (np.logaddexp(0, z) - label * z).mean() + 0.005 * w @ w
        return value, np.append(slopes.sum(), x.T @ slopes + 0.01 * w)

    start = np.zeros(x.shape[1] + 1)
    return "SciPy L-BFGS-B", partial(minimize, value_and_gradient, start, jac=True, method="L-BFGS-B")


def statistics(feature: str, x: np.ndarray, y: np.ndarray) -> Job:
    import statsmodels.api as sm

    x = sm.add_constant(x)
    if feature == "quantile":
        return "statsmodels", lambda: sm.QuantReg(y, x).fit(0.9)
    return "statsmodels", lambda: sm.Logit(y > 0, x).fit(disp=False).bse


def serving(feature: str, x: np.ndarray, label: np.ndarray) -> Job:
    train, y = simulate(1000, x.shape[1])
    if feature.startswith("stream"):
        return "SGDClassifier", partial(lm.SGDClassifier("log_loss").fit(train, y > 0).partial_fit, x, label)
    model = lm.LogisticRegression() if feature == "predict-linear" else MLPClassifier((128,), max_iter=1)
    return type(model).__name__, partial(model.fit(train, y > 0).predict, x)


def job(feature: str, n: int, d: int) -> Job:
    if feature.startswith("step-"):
        return step(feature.removeprefix("step-"), d)
    x, y = simulate(n, d)
    if feature == "save-and-load":
        return "pickle", lambda: pickle.loads(pickle.dumps(x))
    if feature.startswith("own-objective"):
        return own_objective(x, y > 0)
    if feature in ("quantile", "intervals"):
        return statistics(feature, x, y)
    if feature.startswith(("predict", "stream")):
        return serving(feature, x, y > 0)
    model, target = {
        "ridge": (lm.Ridge(0.01 * n), y),
        "lasso": (lm.Lasso(0.05), y),
        "svm": (LinearSVC(loss="hinge", C=100 / n), y > 0),
        "multinomial": (lm.LogisticRegression(C=100 / n), y.round().clip(-2, 2)),
        "poisson": (lm.PoissonRegressor(alpha=0.01), np.floor(np.exp(y / 2))),
    }[feature.removesuffix("-transposed")]
    x = np.asfortranarray(x) if feature.endswith("-transposed") else x
    return type(model).__name__, partial(model.fit, x, target)


def seconds(call: Callable[[], object]) -> float:
    """The mean of the calls in a fifth of a second, after one to warm up."""
    call()
    calls, start = 0, time.perf_counter()
    while (took := time.perf_counter() - start) < 0.2:
        call()
        calls += 1
    return took / calls


def main() -> None:
    warnings.simplefilter("ignore")
    for case in sys.argv[1:]:
        feature, shape = case.split("/")
        name, call = job(feature, *map(int, shape.split("x")))
        print(json.dumps({"case": case, "peer": name, "s": seconds(call)}), flush=True)


if __name__ == "__main__":
    main()
