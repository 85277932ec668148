"""Scores that follow from a model's RSS and size. Lower is better, so adjusted R² is negated."""

from typing import NamedTuple

import numpy as np

from olserve_core.errors import InputError
from olserve_core.fitting import Gram, Solution
from olserve_core.selection.kernels import kernel
from olserve_core.selection.search import Criterion, Search

TIE = 1e-10
"""Sums of squares that differ by this share are equal, and the earlier term wins."""

_LIKELIHOOD, _MALLOWS, _ADJUSTED = 0, 1, 2


class Yardstick(NamedTuple):
    """A criterion on given data. An RSS under `floor` is rounding, so all perfect fits tie on it."""

    kind: int
    n: int
    intercept: int
    penalty: float
    variance: float
    floor: float


def yardstick(criterion: Criterion, search: Search, gram: Gram, full: Solution | None = None) -> Yardstick:
    """AIC stands in for the criteria that need rows."""
    n, intercept = gram.n, int(search.intercept)
    floor = float(gram.norms[-1] or 1) * (1e-22 if gram.precise else 1e-13)
    if criterion == "adj_r2":
        total = gram.hi[-1, -1] - intercept * gram.hi[0, -1] ** 2 / gram.hi[0, 0]
        return Yardstick(
            _ADJUSTED, n, intercept, 0.0, max(float(total), floor) / max(n - intercept, 1), floor
        )
    if criterion == "cp":
        full = full or search.fit_all(gram)
        if full.df_residual < 1 or full.rss <= floor:
            message = "Cp needs the whole scope's error variance, but it fits every row. Use aic or bic."
            raise InputError("saturated_scope", message)
        return Yardstick(_MALLOWS, n, intercept, 2.0, full.sigma**2, floor)
    return Yardstick(_LIKELIHOOD, n, intercept, float(np.log(n)) if criterion == "bic" else 2.0, 1.0, floor)


@kernel
def score(stick: Yardstick, rss: float, size: int) -> float:
    rss, p = max(rss, stick.floor), size + stick.intercept
    if stick.kind == _LIKELIHOOD:
        return stick.n * np.log(rss / stick.n) + stick.penalty * p
    if stick.kind == _MALLOWS:
        return rss / stick.variance - stick.n + stick.penalty * p
    return rss / (stick.n - p) / stick.variance - 1


def rss_for(stick: Yardstick, target: float, sizes: np.ndarray) -> np.ndarray:
    """The RSS at which a model of each size scores `target`."""
    p = sizes + stick.intercept
    if stick.kind == _LIKELIHOOD:
        return stick.n * np.exp((target - stick.penalty * p) / stick.n)
    if stick.kind == _MALLOWS:
        return (target + stick.n - stick.penalty * p) * stick.variance
    return (target + 1) * (stick.n - p) * stick.variance
