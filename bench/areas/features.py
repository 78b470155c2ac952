"""Everyday calls."""

from collections.abc import Iterator

from ..harness import Row, go, peer

TASKS = {
    "intervals": "Logistic regression with standard errors",
    "lasso": "Lasso",
    "multinomial": "Multinomial regression",
    "own-objective": "Your own objective, by hand",
    "own-objective-autodiff": "Your own objective, by `autodiff`",
    "poisson": "Poisson regression",
    "predict-linear": "Predicting, linear",
    "predict-net": "Predicting, a net with plain inputs",
    "predict-net-embedded": "Predicting, a default net",
    "quantile": "Quantile regression",
    "ridge": "Ridge regression",
    "ridge-transposed": "Ridge regression, X stored by columns",
    "save-and-load": "Saving and loading",
    "stream-nil": "Feeding a stream, nil schedule",
    "stream-plain": "Feeding a stream, plain rate",
    "svm": "SVM",
    **dict.fromkeys(("step-momentum", "step-adagrad", "step-rmsprop", "step-adam"), "A step of a rule"),
}


def rows() -> Iterator[Row]:
    timed = go("^BenchmarkFeature$", benchtime="200ms", count=1)
    ours = {name.removeprefix("Feature/"): metrics["s"] for name, metrics in timed.items()}
    for environment in ("linear", "nnet"):  # only the second has PyTorch
        cases = sorted(
            (case for case in ours if case.startswith("step-") == (environment == "nnet")),
            key=lambda case: case.partition("/")[0],
        )
        for line in peer(environment, "features.py", *cases):
            feature, shape = line["case"].split("/")
            case = " × ".join(f"{int(length):,}" for length in shape.split("x"))
            if feature.startswith("step-"):
                case = f"{feature.removeprefix('step-')}, {case}"
            times = 1000 * ours[line["case"]], 1000 * line["s"]
            yield Row(TASKS.get(feature, feature), case, *times, "ms", line["peer"])
