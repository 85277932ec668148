"""Looking for what the residuals depend on: the fitted values, or one of the model's input columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from olserve_core.design.rows import spread_over
from olserve_core.diagnostics.rows import Influence

_SAMPLE = 10_000
"""Enough rows to show any pattern that is large enough to report."""
_FEWEST_IN_A_BAND = 10
_MOST_BANDS = 8


@dataclass(frozen=True)
class Pattern:
    """How standardized residuals differ between bands of a `column`, or of the fitted values if it is None.

    `spread` estimates the standard deviation, over the rows, of the log of their band's spread. `ratio`
    compares the widest band with the narrowest, and `trend` is 1 or -1 if those lie at opposite ends.
    `shift` is the share of the residuals' variance that the bands' means explain.
    """

    column: str | None
    ordered: bool
    spread: float
    spread_p: float
    ratio: float
    trend: int
    shift: float
    shift_p: float


def find_patterns(rows: Influence) -> list[Pattern]:
    positions = spread_over(np.flatnonzero(~np.isnan(rows.standardized)), _SAMPLE)
    if len(positions) < 2 * _FEWEST_IN_A_BAND:
        return []
    residuals, found = rows.standardized[positions], []
    roots = np.sqrt(np.abs(residuals))  # nearly normal, as the F test needs
    for column, ordered, bands in _bandings(rows, positions):
        if bands.max() > 0:
            means, variance, spread_p = _one_way(roots, bands)
            _, shift, shift_p = _one_way(residuals, bands)
            with np.errstate(all="ignore"):
                spread, ratio = 2 * np.sqrt(variance) / roots.mean(), (means.max() / means.min()) ** 2
            trend = round((means.argmax() - means.argmin()) / bands.max()) if ordered else 0
            share = shift / residuals.var()
            found.append(Pattern(column, ordered, spread, spread_p, ratio, trend, share, shift_p))
    return found


def _bandings(rows: Influence, positions: np.ndarray) -> Iterator[tuple[str | None, bool, np.ndarray]]:
    n_bands = min(int(np.sqrt(len(positions) / 5)), _MOST_BANDS)
    yield None, True, _by_quantile(rows.fitted[positions], n_bands)
    for name in dict.fromkeys(name for term in rows.design.layout.terms for name in term.inputs):
        column = rows.design.source.table[name]
        values = column.values[rows.design.rows[positions]]
        if column.type in ("number", "date"):
            yield name, True, _by_quantile(values, n_bands)
        else:
            yield name, False, _pooled(np.nan_to_num(values, nan=-1).astype(np.intp) + 1)


def _by_quantile(values: np.ndarray, n_bands: int) -> np.ndarray:
    """Missing values fall in the last band."""
    bands, ordered = np.zeros(len(values), np.intp), np.sort(values)
    for cut in np.unique(ordered[len(values) * np.arange(1, n_bands) // n_bands]):
        bands += ~(values <= cut if cut < ordered[-1] else values < cut)
    return _pooled(bands)


def _pooled(codes: np.ndarray) -> np.ndarray:
    """Number the common codes from 0. A rare one joins the common one before it."""
    return np.maximum(np.cumsum(np.bincount(codes) >= _FEWEST_IN_A_BAND) - 1, 0)[codes]


def _one_way(values: np.ndarray, bands: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The bands' means, the variance among them beyond what chance gives, and the F test's p-value."""
    counts = np.bincount(bands)
    means, df, df_within = np.bincount(bands, values) / counts, len(counts) - 1, len(values) - len(counts)
    between = counts @ np.square(means - values.mean())
    within = np.square(values - means[bands]).sum() / df_within
    with np.errstate(all="ignore"):
        p_value = special.fdtrc(df, df_within, between / df / within)
    return means, max(between - df * within, 0) / len(values), float(p_value)
