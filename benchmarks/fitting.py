"""Fits of a million rows beside the fastest Python peers, and how a fit grows with its rows."""

import tracemalloc
from collections.abc import Iterator

import numpy as np
import pandas as pd

import olserve_core
from benchmarks.harness import Row, best_of, draw, duration, in_peers, installed, race, with_factors


def run() -> Iterator[Row]:
    yield _beside_peers("Fit with standard errors, 1M × 50", draw(10**6, 50, 20), 2)
    yield _beside_peers(
        "Fit, 1M rows, 20 numbers, factors of 200, 30 and 5", with_factors(draw(10**6, 20, 10), 200, 30, 5), 4
    )
    yield from _growth()


def _beside_peers(work: str, data: pd.DataFrame, target: float) -> Row:
    seconds, model = best_of(7, lambda: olserve_core.fit("y ~ .", data))
    numbers, factors = ([name for name in data if name[0] == letter] for letter in "xf")
    x, y, peers = data.drop(columns="y"), data["y"].to_numpy(), {}
    if installed("peer:glum"):
        peers["glum"] = in_peers("glum_peer", data)
    if factors and installed("pyfixest"):
        from pyfixest import feols

        formula = f"y ~ {' + '.join(numbers)} | {' + '.join(factors)}"
        peers["pyfixest"] = best_of(
            3, lambda: feols(formula, data, vcov="iid", lean=True, copy_data=False).coef()
        )
    if not factors and installed("sklearn"):
        from sklearn.linear_model import Ridge

        matrix = x.to_numpy()
        peers["Ridge(0)"] = best_of(5, lambda: Ridge(0).fit(matrix, y).coef_)
    for _, slopes in peers.values():
        np.testing.assert_allclose(model.coefficients.estimate[numbers], slopes[: len(numbers)], atol=1e-6)
    return race(work, seconds, {name: best for name, (best, _) in peers.items()}, target)


def _growth() -> Iterator[Row]:
    large = draw(10**7, 20, 10)
    small = large[: 10**6].copy()
    base, seconds = (
        best_of(5, lambda data=data: olserve_core.fit("y ~ .", data))[0] for data in (small, large)
    )
    ratio = seconds / base
    yield Row(
        "Fit, 10M × 20",
        duration(seconds),
        f"1M rows {duration(base)}",
        f"{ratio:.1f}× as long",
        "12× at most",
        ratio <= 12,
    )
    tracemalloc.start()
    olserve_core.fit("y ~ .", large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row(
        "Memory of that fit, beyond its columns",
        f"{peak >> 20} MiB",
        target="1 GiB at most",
        met=peak < 1 << 30,
    )
