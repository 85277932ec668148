"""The points of the four residual plots. Large data is thinned, but keeps its extremes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from olserve_core.diagnostics.rows import Influence, lowest
from olserve_core.metrics import defined
from olserve_core.table import spread_over

_MOST_UNTHINNED = 2000
_SAMPLE = 1500
_EXTREMES = 50


@dataclass(frozen=True)
class Plot:
    """`rows` holds each point's row number, and `n_total` counts the points before thinning.

    The reference line is y = `intercept` + `slope` × x.
    """

    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    rows: list[int]
    n_total: int
    intercept: float | None
    slope: float


@dataclass(frozen=True)
class Plots:
    residuals_vs_fitted: Plot
    studentized_vs_fitted: Plot
    normal_qq: Plot
    residuals_vs_leverage: Plot


def plot_data(rows: Influence) -> Plots:
    """All four plots show the same rows, so a point can be followed from one to the next."""
    shown = _thinned(rows)

    def plot(
        x_label: str, x: np.ndarray, y_label: str, y: np.ndarray, intercept: float = 0, slope: float = 0
    ) -> Plot:
        finite = np.isfinite(x + y[shown])
        kept, n_total = shown[finite], int(np.isfinite(y).sum())
        points = x[finite].tolist(), y[kept].tolist(), rows.row[kept].tolist()
        return Plot(x_label, y_label, *points, n_total, defined(intercept), slope)

    fitted = "Fitted value", rows.fitted[shown]
    standardized = "Standardized residual", rows.standardized
    return Plots(
        plot(*fitted, "Residual" if rows.scale is None else "Weighted residual", rows.pearson),
        plot(*fitted, "|Studentized residual|", np.abs(rows.studentized), intercept=rows.outlier_limit),
        plot("Normal quantile", _normal_scores(rows.standardized, shown), *standardized, slope=1),
        plot("Leverage", rows.leverage[shown], *standardized),
    )


def _thinned(rows: Influence) -> np.ndarray:
    positions = np.arange(len(rows))
    if len(rows) <= _MOST_UNTHINNED:
        return positions
    two_sided = [rows.fitted, rows.pearson, rows.standardized]
    keys = [*two_sided, *(-values for values in (*two_sided, rows.leverage, rows.cooks_distance))]
    return np.unique(np.concatenate([spread_over(positions, _SAMPLE), *(lowest(k, _EXTREMES) for k in keys)]))


def _normal_scores(values: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """R's `qqnorm` abscissae for the shown values, by their ranks among all the values."""
    n, order = np.count_nonzero(~np.isnan(values)), np.argsort(values[shown], kind="stable")
    ordered, ranks = values[shown][order], np.empty(len(shown))
    among_ties = np.arange(len(shown)) - np.searchsorted(ordered, ordered)
    ranks[order] = 1 + np.searchsorted(np.sort(values), ordered) + among_ties
    offset = 3 / 8 if n <= 10 else 1 / 2
    return special.ndtri((ranks - offset) / (n + 1 - 2 * offset))
