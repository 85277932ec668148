"""Columns that give the target away: those worked out from it, alone or with other columns."""

from collections.abc import Sequence

import numpy as np

from olserve_core.screening.profile import Profile
from olserve_core.table import spread_over

_SAMPLE, _SAMPLE_CELLS = 5000, 10_000_000
_LEAST_ROWS = 20
_EXACT = 0.002
"""The share of the target's variance that a relation may leave, for rounding, and still be arithmetic."""
_SUSPECT, _SUSPECT_TEXT = 0.02, 0.25
"""The same for a column whose name is suspect, and for text, such as a price band."""
_MOST_PARTNERS = 200
_DERIVED_WORDS = {
    "revenue",
    "total",
    "per",
    "pct",
    "percent",
    "ratio",
    "ppsf",
    "psf",
    "ppsm",
    "earnings",
    "tax",
}


def find_leaks(target: Profile, profiles: Sequence[Profile]) -> dict[str, str]:
    """The reason for each leaking column."""
    y = target.column.values
    low, high = np.quantile(y, [0.005, 0.995])  # one extreme row can fake a relation
    rows = spread_over(
        np.flatnonzero((low <= y) & (y <= high)), min(_SAMPLE, _SAMPLE_CELLS // (len(profiles) + 1))
    )
    y, leaks = y[rows], {}
    for profile in profiles:
        is_text = profile.type == "text"
        limit = (
            (_SUSPECT_TEXT if is_text else _SUSPECT)
            if _is_named_after(profile, target)
            else 0
            if is_text
            else _EXACT / 4
        )
        if limit and _unexplained(y, profile, rows) < limit:
            leaks[profile.name] = f"it nearly determines {target.name}"
    numbers = [p for p in profiles if p.type == "number" and p.name not in leaks and len(p.distinct) > 2]
    raw = np.array([profile.column.values[rows] for profile in numbers]).reshape(-1, len(rows))
    suspect = [_is_named_after(p, target) or not _DERIVED_WORDS.isdisjoint(p.words) for p in numbers]
    with np.errstate(all="ignore"):
        for relation, x, u in (("product or ratio", np.log(raw), np.log(y)), ("sum or difference", raw, y)):
            for pair in _arithmetic_pairs(u, x):
                if all(numbers[k].name not in leaks for k in pair):
                    left = min(
                        (u + a * x[pair[0]] + b * x[pair[1]] for a in (1, -1) for b in (1, -1)), key=_spread
                    )
                    # The derived one is named so, or was rounded last, or else takes more values.
                    cues = [
                        (suspect[k], _fits_rounding(left, raw[k], x is raw), len(numbers[k].distinct), k)
                        for k in pair
                    ]
                    other, derived = (numbers[cue[-1]].name for cue in sorted(cues))
                    leaks[derived] = f"it is the {relation} of {target.name} and {other}"
            for i in np.flatnonzero(suspect[:_MOST_PARTNERS]).tolist():
                rest = [k for k, p in enumerate(numbers[:_MOST_PARTNERS]) if k != i and p.name not in leaks]
                if numbers[i].name not in leaks and _completes(u, x[i], x[rest]):
                    leaks[numbers[i].name] = f"with other columns, it determines {target.name}"
    return leaks


def _is_named_after(profile: Profile, target: Profile) -> bool:
    return bool(target.words) and set(target.words) <= set(profile.words)


def _spread(values: np.ndarray) -> float:
    return float(values[np.isfinite(values)].std())


def _fits_rounding(left: np.ndarray, values: np.ndarray, in_units: bool) -> bool:
    """Whether what a relation leaves, in units or in logs, is as large as the rounding of a column."""
    given = values[np.isfinite(values)]
    unit = next(
        (10.0**-digits for digits in range(-6, 12) if (np.round(given, digits) == given).all()), 1e-13
    )
    left = left - np.median(left[np.isfinite(left)])
    share = _spread(left if in_units else left * values) / unit * 12**0.5
    return 0.5 < share < 2


def _completes(y: np.ndarray, suspect: np.ndarray, others: np.ndarray) -> bool:
    """Whether a column takes a linear fit on the others from rough to all but exact."""
    rows = np.isfinite(y) & np.isfinite(suspect)
    others = others[np.isfinite(others[:, rows]).mean(axis=1) > 0.95] if rows.any() else others
    rows &= np.isfinite(others).all(axis=0)
    if rows.sum() < max(_LEAST_ROWS + 3 * len(others), len(y) / 20):
        return False
    columns = np.column_stack([np.ones(rows.sum()), *others[:, rows], suspect[rows], y[rows]])
    *_, last_but_one, last = np.asarray(np.linalg.qr(columns, mode="r"))[:, -1] ** 2
    return bool(last < _SUSPECT * min(y[rows].var() * rows.sum(), 5 * (last + last_but_one)))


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
    """The pairs of rows of x for which y ± x[i] ± x[j] is all but constant, wherever the three are finite.

    Of very many rows, one of each pair must be among those that are most correlated with y.
    """
    usable = np.isfinite(x) & np.isfinite(y)
    mask = usable.astype(float)
    y = np.where(np.isfinite(y), y - np.median(y[np.isfinite(y)]), 0)
    x = np.where(usable, x, 0)
    x = mask * (x - x.sum(axis=1, keepdims=True) / mask.sum(axis=1, keepdims=True))
    anchors = np.argsort(-np.abs(x @ y) / np.linalg.norm(x, axis=1))[:_MOST_PARTNERS]
    u, u_mask = x[anchors], mask[anchors]
    # Entry i, j of each matrix is over the rows that both anchor i and column j have.
    n = u_mask @ mask.T
    sum_u = u @ mask.T
    sum_x = u_mask @ x.T
    sum_y = (u_mask * y) @ mask.T
    uu = (u * u) @ mask.T - sum_u**2 / n
    xx = u_mask @ (x * x).T - sum_x**2 / n
    yy = (u_mask * y * y) @ mask.T - sum_y**2 / n
    ux = u @ x.T - sum_u * sum_x / n
    uy = (u * y) @ mask.T - sum_u * sum_y / n
    xy = (u_mask * y) @ x.T - sum_x * sum_y / n
    left = yy + uu + xx + 2 * np.minimum(ux - np.abs(uy + xy), -ux - np.abs(uy - xy))
    both_matter = left < _EXACT * 50 * np.minimum(uu, xx)
    found = (left < _EXACT * yy) & both_matter & (n >= max(_LEAST_ROWS, len(y) / 20))
    pairs = ((int(anchors[i]), j) for i, j in np.argwhere(found).tolist())
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
