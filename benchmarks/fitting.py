"""Fits of a million rows beside the fastest Python peers, and how a fit grows with its rows."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import olserve_core
from benchmarks.harness import Row, best_of, draw, duration, in_peers, installed, race, with_factors


def run() -> Iterator[Row]:
    yield from map(_dense, (10, 50, 100, 200))
    data = with_factors(draw(10**6, 20, 10), 200, 30, 5)
    yield _beside_peers("Fit, 1M rows, 20 numbers, factors of 200, 30 and 5", data, 10)
    yield from _wide_factor()
    yield from _growth()


def _dense(width: int) -> Row:
    """The target is also met within 1.2 times the bare cross-products, which any method must form."""
    data = draw(10**6, width, width // 2)
    row = _beside_peers(f"Fit with standard errors, 1M × {width}", data, 3)
    matrix = data.to_numpy()
    bare, _ = best_of(5, lambda: matrix.T @ matrix)
    ours, _ = best_of(5, lambda: olserve_core.fit("y ~ .", data))
    return replace(row, peer=f"{row.peer}; bare dsyrk {duration(bare)}", met=row.met or ours <= 1.2 * bare)


def _wide_factor() -> Iterator[Row]:
    data = with_factors(draw(300_000, 8, 4), 3000)
    seconds, model = best_of(7, lambda: olserve_core.fit("y ~ .", data))
    without, _ = best_of(7, lambda: olserve_core.fit("y ~ . - f0", data))
    ratio = seconds / without
    work, beside = "Fit, 300k rows, a 3,000-level factor", f"without it {duration(without)}"
    yield Row(work, duration(seconds), beside, f"{ratio:.1f}× as long", "3× at most", ratio <= 3)
    document = olserve_core.dump_model(model)
    for name, most, work_on_it in (
        (
            "Loading that model, to its first price",
            0.1,
            lambda: olserve_core.load_model(document).predict(data[:1]),
        ),
        ("Its 10-fold CV", 0.5, lambda: olserve_core.validate(model, data)),
        ("Its diagnostics", 0.5, lambda: olserve_core.diagnose(model, data)),
        ("Its fit with HC3 errors", 0.5, lambda: olserve_core.fit("y ~ .", data, covariance="HC3")),
    ):
        seconds, _ = best_of(3, work_on_it)
        yield Row(name, duration(seconds), target=f"{most} s at most", met=seconds <= most)


def _beside_peers(work: str, data: pd.DataFrame, target: float) -> Row:
    seconds, model = best_of(7, lambda: olserve_core.fit("y ~ .", data))
    numbers, factors = ([name for name in data if name[0] == letter] for letter in "xf")
    x, y, peers = data.drop(columns="y"), data["y"].to_numpy(), {}
    if installed("peer:glum"):
        peers["glum"] = in_peers("glum_peer", data)
    if factors and installed("peer:pyfixest"):
        best, table = in_peers(
            "pyfixest_peer", data, f"y ~ {' + '.join(numbers)} | {' + '.join(factors)}", "iid"
        )
        peers["pyfixest"] = best, [estimate for estimate, _ in table]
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
