"""Columns that give the target away: those worked out from it, alone or with one other column."""

from collections.abc import Sequence

import numpy as np

from olserve_core.auto.profile import Profile
from olserve_core.design.rows import spread_over

_SAMPLE = 5000
_LEAST_ROWS = 20
_EXACT = 0.002
"""The share of the target's variance that a relation may leave, for rounding, and still be arithmetic."""
_NAMED = 0.25
"""The same, for a column that is also named after the target."""
_DERIVED_WORDS = {"revenue", "total", "per", "income", "earnings", "tax", "commission", "ratio"}


def find_leaks(target: Profile, profiles: Sequence[Profile]) -> dict[str, str]:
    """The reason for each leaking column."""
    y = target.column.values
    low, high = np.quantile(y, [0.005, 0.995])
    rows = spread_over(
        np.flatnonzero((low <= y) & (y <= high)), _SAMPLE
    )  # one extreme row can fake a relation
    y, leaks = y[rows], {}
    for profile in profiles:
        limit = _NAMED if _is_named_after(profile, target) else _EXACT / 4
        if _unexplained(y, profile, rows) < limit:
            leaks[profile.name] = f"leak: it gives the target away, as it nearly determines {target.name}"
    numbers = [p for p in profiles if p.type == "number" and p.name not in leaks and len(p.distinct) > 2]
    x = np.array([profile.column.values[rows] for profile in numbers]).reshape(-1, len(rows))
    with np.errstate(all="ignore"):
        pairs = [(*pair, "product or ratio") for pair in _arithmetic_pairs(np.log(y), np.log(x))]
        pairs += [(*pair, "sum or difference") for pair in _arithmetic_pairs(y, x)]
    for i, j, relation in pairs:
        if numbers[i].name not in leaks and numbers[j].name not in leaks:
            other, derived = sorted((numbers[i], numbers[j]), key=lambda profile: _suspicion(profile, target))
            leaks[derived.name] = (
                f"leak: it gives the target away, as the {relation} of {target.name} and {other.name}"
            )
    return leaks


def _is_named_after(profile: Profile, target: Profile) -> bool:
    return bool(target.words) and set(target.words) <= set(profile.words)


def _suspicion(profile: Profile, target: Profile) -> tuple[bool, bool, int]:
    """Of two columns that make the target, the derived one is named so, or else takes more values."""
    named = not _DERIVED_WORDS.isdisjoint(profile.words)
    return not set(profile.words).isdisjoint(target.words[-1:]), named, len(profile.distinct)


def _unexplained(y: np.ndarray, profile: Profile, rows: np.ndarray) -> float:
    """The share of the variance of the target's ranks that a monotone function of the column leaves."""
    present = ~profile.column.missing()[rows]
    y, x = y[present], profile.column.values[rows][present]
    if len(y) < _LEAST_ROWS or y.min() == y.max() or x.min() == x.max():
        return 1.0
    y = _ranks(y)
    if profile.type == "text":  # any order of the levels will do
        _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
        if len(counts) > len(y) / 4:
            return 1.0
        x = (np.bincount(codes, y) / counts)[codes]
        return float(np.var(y - x) / np.var(y))
    return float(1 - np.corrcoef(y, _ranks(x))[0, 1] ** 2)


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]


def _arithmetic_pairs(y: np.ndarray, x: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of rows of x for which y ± x[i] ± x[j] is all but constant, wherever the three are finite."""
    usable = np.isfinite(x) & np.isfinite(y)
    mask, y = usable.astype(float), np.where(np.isfinite(y), y - np.median(y[np.isfinite(y)]), 0)
    x = np.where(
        usable, x - np.where(usable, x, 0).sum(axis=1, keepdims=True) / mask.sum(axis=1, keepdims=True), 0
    )
    # Entry i, j of each matrix is over the rows that both i and j have.
    n, sum_x, sum_y = mask @ mask.T, x @ mask.T, (mask * y) @ mask.T
    xx, xy = (x * x) @ mask.T - sum_x**2 / n, (x * y) @ mask.T - sum_x * sum_y / n
    cross, yy = x @ x.T - sum_x * sum_x.T / n, (mask * y * y) @ mask.T - sum_y**2 / n
    left = np.min(
        [yy + xx + xx.T + 2 * (a * xy + b * xy.T + a * b * cross) for a in (1, -1) for b in (1, -1)], axis=0
    )
    both_matter = left < _EXACT * 50 * np.minimum(xx, xx.T)
    found = np.triu((left < _EXACT * yy) & both_matter & (n >= max(_LEAST_ROWS, len(y) / 20)), 1)
    return [(i, j) for i, j in np.argwhere(found).tolist()]
