"""Scores that follow from a model's RSS and size. Lower is better, so adjusted R² is negated."""

from typing import NamedTuple

import numpy as np

from olserve_core.errors import InputError
from olserve_core.moments import Moments, Solution
from olserve_core.selection.kernels import kernel
from olserve_core.selection.search import Search
from olserve_core.strategy import Criterion

TIE = 1e-10
"""Sums of squares that differ by this share are equal, and the earlier term wins."""

_LIKELIHOOD, _MALLOWS, _ADJUSTED = 0, 1, 2


class Scoring(NamedTuple):
    """A criterion on given data."""

    kind: int
    n: int
    intercept: int
    penalty: float  # for each coefficient
    variance: float  # of the errors for Cp, and of the response for adjusted R²
    floor: float  # an RSS under this is rounding, so all perfect fits tie on it


def scoring_for(
    criterion: Criterion, search: Search, moments: Moments, full: Solution | None = None
) -> Scoring:
    """AIC stands in for the criteria that need rows."""
    n = moments.n
    intercept = int(search.intercept)
    floor = float(moments.norms[-1] or 1) * (1e-22 if moments.precise else 1e-13)
    if criterion == "adj_r2":
        total = moments.diagonal[-1] - intercept * moments.means[-1] ** 2 * moments.total_weight
        variance = max(float(total), floor) / max(n - intercept, 1)
        return Scoring(_ADJUSTED, n, intercept, 0.0, variance, floor)
    if criterion == "cp":
        full = full or search.fit_all(moments)
        if full.df_residual < 1 or full.rss <= floor:
            message = "Cp needs the whole scope's error variance, but it fits every row. Use aic or bic."
            raise InputError("saturated_scope", message)
        return Scoring(_MALLOWS, n, intercept, 2.0, full.sigma**2, floor)
    penalty = float(np.log(n)) if criterion == "bic" else 2.0
    return Scoring(_LIKELIHOOD, n, intercept, penalty, 1.0, floor)


@kernel
def score(scoring: Scoring, rss: float, size: int) -> float:
    rss = max(rss, scoring.floor)
    p = size + scoring.intercept
    if scoring.kind == _LIKELIHOOD:
        return scoring.n * np.log(rss / scoring.n) + scoring.penalty * p
    if scoring.kind == _MALLOWS:
        return rss / scoring.variance - scoring.n + scoring.penalty * p
    return rss / (scoring.n - p) / scoring.variance - 1


def rss_for(scoring: Scoring, target: float, sizes: np.ndarray) -> np.ndarray:
    """The RSS at which a model of each size scores `target`."""
    p = sizes + scoring.intercept
    if scoring.kind == _LIKELIHOOD:
        return scoring.n * np.exp((target - scoring.penalty * p) / scoring.n)
    if scoring.kind == _MALLOWS:
        return (target + scoring.n - scoring.penalty * p) * scoring.variance
    return (target + 1) * (scoring.n - p) * scoring.variance
