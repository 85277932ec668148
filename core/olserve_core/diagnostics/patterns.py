"""Looking for what the residuals depend on: the fitted values, or one of the model's input columns."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from olserve_core.diagnostics.rows import Influence
from olserve_core.table import spread_over

_SAMPLE = 10_000
"""Enough rows to show any pattern that is large enough to report."""
_FEWEST_IN_A_BAND = 10
_MOST_BANDS = 8


@dataclass(frozen=True, order=True)
class Signal:
    """The share of some variance that a pattern explains, beyond what chance would."""

    p_value: float
    share: float


@dataclass(frozen=True)
class Pattern:
    """How the standardized residuals' `spread` and `mean` vary with a column, or (None) the fitted values.

    `log_spread` estimates the standard deviation, over the rows, of the log of their spread. `ratio` compares
    the widest band of rows with the narrowest, and `trend` is 1 or -1 if those lie at opposite ends.
    """

    column: str | None
    ordered: bool
    spread: Signal
    mean: Signal
    log_spread: float
    ratio: float
    trend: int


def find_patterns(rows: Influence) -> list[Pattern]:
    positions = spread_over(np.flatnonzero(~np.isnan(rows.standardized)), _SAMPLE)
    if len(positions) < 2 * _FEWEST_IN_A_BAND:
        return []
    residuals, table = rows.standardized[positions], rows.design.source.table
    found = [_pattern(None, True, rows.fitted[positions], residuals)]
    for name in dict.fromkeys(name for term in rows.design.layout.terms for name in term.inputs):
        column = table[name].take(rows.design.rows[positions])
        found.append(_pattern(name, column.type in ("number", "date"), column.values, residuals))
    return [pattern for pattern in found if pattern]


def is_broad(explained: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether many rows back a curve. Unequal spread, or one wild row, can pass an F test but not this."""
    products = explained * residuals
    return bool(products.sum() > min(4, 0.35 * len(products) ** 0.5) * np.linalg.norm(products))


@np.errstate(all="ignore")
def _pattern(name: str | None, ordered: bool, values: np.ndarray, residuals: np.ndarray) -> Pattern | None:
    """Bands can show any shape. A line or a parabola shows the usual ones in fewer rows."""
    bands = _pooled(_by_quantile(values) if ordered else np.nan_to_num(values, nan=-1).astype(np.intp) + 1)
    if not (df := bands.max()):
        return None
    roots, counts = np.sqrt(np.abs(residuals)), np.bincount(bands)  # the roots are nearly normal
    widths, means = np.bincount(bands, roots) / counts, np.bincount(bands, residuals) / counts
    spread, mean = _signal(roots, widths[bands], df), _signal(residuals, means[bands], df)
    if ordered:
        line, parabola = _polynomials(values)
        spread = min(spread, _signal(roots, line * (line @ roots), 1))
        if is_broad(curve := parabola * (parabola @ residuals), residuals):
            mean = min(mean, _signal(residuals, curve, 1))
    log_spread = 2 * np.sqrt(spread.share) * roots.std() / roots.mean()
    trend = round((widths.argmax() - widths.argmin()) / df) if ordered else 0
    return Pattern(name, ordered, spread, mean, log_spread, (widths.max() / widths.min()) ** 2, trend)


def _by_quantile(values: np.ndarray) -> np.ndarray:
    """Missing values fall in the last band."""
    n_bands = min(int(np.sqrt(len(values) / 5)), _MOST_BANDS)
    bands, ordered = np.zeros(len(values), np.intp), np.sort(values)
    for cut in np.unique(ordered[len(values) * np.arange(1, n_bands) // n_bands]):
        bands += ~(values <= cut if cut < ordered[-1] else values < cut)
    return bands


def _pooled(codes: np.ndarray) -> np.ndarray:
    """Number the common codes from 0. A rare one joins the common one before it."""
    return np.maximum(np.cumsum(np.bincount(codes) >= _FEWEST_IN_A_BAND) - 1, 0)[codes]


def _polynomials(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal, of degrees 1 and 2, with the tails clipped. They are NaN if there are too few values."""
    present = np.sort(values[~np.isnan(values)])
    low, median, high = present[[len(present) // 100, len(present) // 2, -1 - len(present) // 100]]
    line = np.where(np.isnan(values), 0, values.clip(low, high) - median)
    line -= line.mean()
    line /= np.linalg.norm(line)
    parabola = line * line - 1 / len(line)
    parabola -= line * (line @ parabola)
    length = np.linalg.norm(parabola)
    return line, parabola / (length if length > 1e-8 else np.nan)


def _signal(values: np.ndarray, fitted: np.ndarray, df: int) -> Signal:
    """From the F test of a least-squares fit with `df` slopes."""
    share, spare = min(fitted.var() / values.var(), 1), len(values) - 1 - df
    p_value = special.betainc(spare / 2, df / 2, 1 - share)
    return Signal(1, 0) if np.isnan(p_value) else Signal(p_value, max(share - df * (1 - share) / spare, 0))
