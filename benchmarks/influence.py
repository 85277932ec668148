"""Influence measures beside R's `influence.measures`, and diagnostics of a million rows beside their fit."""

from collections.abc import Iterator

import numpy as np

import olserve_core
from benchmarks.harness import Row, best_of, draw, duration, in_r, installed, race
from olserve_core.diagnostics import diagnose_rows

SCRIPT = """
model <- lm(y ~ ., data)
seconds <- min(replicate(5, system.time(found <<- influence.measures(model)$infmat)[["elapsed"]]))
answer <- c(seconds, found[, colnames(found) != "cov.r"])
"""
MOST_FITS = 10


def run() -> Iterator[Row]:
    yield beside_r()
    yield beside_the_fit()


def beside_r() -> Row:
    """Both start from a fitted model, and give every row's DFBETAS, DFFITS, Cook's distance and leverage."""
    data, peers = draw(20_000, 60, 20), {}
    model = olserve_core.fit("y ~ .", data)

    def measures() -> list[np.ndarray]:
        rows = olserve_core.influence(model, data)
        return [rows.dfbetas(np.arange(len(rows))), rows.dffits, rows.cooks_distance, rows.leverage]

    seconds, ours = best_of(20, measures)
    if installed("R:stats"):
        answer = in_r(SCRIPT, data)
        peers["R `influence.measures`"] = answer[0]
        np.testing.assert_allclose(np.column_stack(ours).ravel("F"), answer[1:], rtol=1e-7, atol=1e-12)
    return race("Influence measures, 20,000 × 60", seconds, peers, 4)


def beside_the_fit() -> Row:
    data = draw(1_000_000, 50, 20)
    fit_seconds, model = best_of(5, lambda: olserve_core.fit("y ~ .", data))

    def report() -> object:
        rows = olserve_core.influence(model, data)
        return diagnose_rows(rows), rows.measures(rows.ranked("cooks_distance", True, 0, 100))

    seconds, _ = best_of(3, report)
    return Row(
        "Diagnostics and the top 100 rows, 1M × 50",
        duration(seconds),
        f"our fit {duration(fit_seconds)}",
        f"{seconds / fit_seconds:.1f} fits",
        f"at most {MOST_FITS}",
        seconds <= MOST_FITS * fit_seconds,
    )
