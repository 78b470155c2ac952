"""Time a step of Adam in JAX with optax, under jit and scan, on the models of autodiff/bench_test.go.

    python autodiff.py float64

Prints one JSON line for each model. The batches of 32 are drawn beforehand. Each model is tried with
its parameters as a tree and flattened for optax, and with the scan unrolled or not; the best counts.
"""

import json
import os
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

ROWS, BATCH = 16384, 32
RNG = np.random.default_rng(0)

Tree = dict[str, Any]
Workload = tuple[Callable[..., Any], Tree, tuple[Any, ...]]  # the loss of one row, the start and the data


def normal(*shape: int, deviation: float = 1) -> Any:
    return jnp.asarray(RNG.normal(0, deviation, shape))


def regression() -> Workload:
    def term(p: Tree, x: Any, y: Any) -> Any:
        return (p["0"] * jnp.exp(-p["1"] * x) + p["2"] * jnp.exp(-(((x - p["3"]) / p["4"]) ** 2)) - y) ** 2

    return term, {str(k): jnp.ones(()) for k in range(5)}, (normal(ROWS), normal(ROWS))


def mixture() -> Workload:
    def term(p: Tree, x: Any) -> Any:
        z = (x - p["mean"]) * jnp.exp(-p["scale"])
        return -jax.nn.logsumexp(jax.nn.log_softmax(p["logits"]) - p["scale"].sum(1) - 0.5 * (z * z).sum(1))

    return (
        term,
        {"logits": jnp.zeros(5), "scale": jnp.zeros((5, 4)), "mean": normal(5, 4)},
        (normal(ROWS, 4),),
    )


def factorisation() -> Workload:
    def term(p: Tree, user: Any, item: Any, stars: Any) -> Any:
        return (p["u"][user] @ p["v"][item] - stars) ** 2

    start = {"u": normal(943, 16, deviation=0.1), "v": normal(1682, 16, deviation=0.1)}
    return (
        term,
        start,
        (jnp.asarray(RNG.integers(943, size=ROWS)), jnp.asarray(RNG.integers(1682, size=ROWS)), normal(ROWS)),
    )


def autoencoder() -> Workload:
    def term(p: Tree, x: Any) -> Any:
        return ((jnp.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"] - x) ** 2).sum()

    weights = {"w1": normal(256, 8, deviation=0.05), "w2": normal(8, 256, deviation=0.05)}
    return term, weights | {"b1": jnp.zeros(8), "b2": jnp.zeros(256)}, (normal(ROWS, 256),)


def seconds(workload: Workload, adam: Any, unroll: int) -> float:
    term, start, data = workload
    batches = jnp.asarray(np.concatenate([RNG.permutation(ROWS) for _ in range(2)]).reshape(-1, BATCH))

    @jax.jit
    def train(params: Tree, data: tuple[Any, ...], batches: Any) -> Any:
        def loss(params: Tree, rows: Any) -> Any:
            return jax.vmap(lambda *row: term(params, *row))(*(column[rows] for column in data)).mean()

        def step(carry: tuple[Tree, Any], rows: Any) -> tuple[tuple[Tree, Any], None]:
            params, state = carry
            updates, state = adam.update(jax.grad(loss)(params, rows), state)
            return (optax.apply_updates(params, updates), state), None

        return jax.lax.scan(step, (params, adam.init(params)), batches, unroll=unroll)[0][0]

    times = timeit.repeat(lambda: jax.block_until_ready(train(start, data, batches)), number=1, repeat=6)
    return min(times) / len(batches)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # JAX sizes its thread pool from this
    jax.config.update("jax_enable_x64", sys.argv[1] == "float64")
    adam = optax.adam(0.001)
    for build in (regression, mixture, factorisation, autoencoder):
        workload = build()
        best = min(seconds(workload, *way) for way in ((adam, 1), (optax.flatten(adam), 1), (adam, 4)))
        print(json.dumps({"workload": build.__name__, "seconds": best}), flush=True)


if __name__ == "__main__":
    main()
