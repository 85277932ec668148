"""The response of an automatic model: its scale, and the placeholder values that are not prices at all."""

from dataclasses import dataclass

import numpy as np

from olserve_core.design.factors import label_of
from olserve_core.formula import quote

_MOST_SHARE = 0.05
"""A larger share of the rows is part of the market, however odd."""
_FAR, _REMOTE, _ABSURD = 3.5, 6.0, 7.0
"""In robust standard deviations of the log target."""
_GAP = np.log(3)
_REPEATED = 3
_ABSURD_SPREADS = 30
_MOST_LISTED = 1000


@dataclass(frozen=True)
class SetAside:
    """The rows whose target looks like a placeholder: how many, and the first thousand."""

    n: int
    rows: tuple[int, ...]
    values: tuple[float, ...]
    kept: str | None
    """The condition that the other rows meet."""


def takes_log(values: np.ndarray) -> bool:
    """Whether the target is positive, but for a few rows that will be set aside."""
    return bool((values <= 0).mean() <= _MOST_SHARE and (values < 0).mean() <= _MOST_SHARE / 10)


def set_aside(name: str, values: np.ndarray, rows: np.ndarray) -> SetAside:
    """`values` are those of the table's `rows`, and none is missing."""
    low, high = _log_limits(values) if takes_log(values) else _plain_limits(values)
    odd = (values <= low) | (values >= high)
    bounds = [(">", low, (values <= low).any()), ("<", high, (values >= high).any())]
    kept = " & ".join(
        f"{quote(name)} {sign} {label_of(limit, 'number')}" for sign, limit, used in bounds if used
    )
    listed = np.flatnonzero(odd)[:_MOST_LISTED]
    return SetAside(
        int(odd.sum()), tuple((rows[listed] + 1).tolist()), tuple(values[listed].tolist()), kept or None
    )


def _log_limits(values: np.ndarray) -> tuple[float, float]:
    """The nearest placeholder on each side."""
    distinct, counts = np.unique(values[values > 0], return_counts=True)
    lower, centre, upper = np.quantile(np.log(values[values > 0]), [0.1, 0.5, 0.9])
    spread = (upper - lower) / 2.563 or np.inf
    low = _first_placeholder(distinct[::-1], counts[::-1], centre - np.log(distinct[::-1]), spread)
    return low or 0.0, _first_placeholder(distinct, counts, np.log(distinct) - centre, spread) or np.inf


def _first_placeholder(
    values: np.ndarray, counts: np.ndarray, distances: np.ndarray, spread: float
) -> float | None:
    """Along rising distances from the centre: a value that is absurd, remote and after a gap, or far and
    either repeated after a gap or all nines."""
    scores, beyond = distances / spread, np.cumsum(counts[::-1])[::-1]
    after_gap = np.diff(distances, prepend=distances[0]) > max(_GAP, spread)
    nines = np.isin(np.floor(values), 10.0 ** np.arange(3, 13) - 1) & (counts > beyond / 2)
    odd = (scores > _ABSURD) & (distances > 3 * _GAP) | (scores > _REMOTE) & after_gap
    odd |= (scores > _FAR) & (nines | after_gap & (counts >= _REPEATED))
    odd &= beyond <= max(_MOST_SHARE * beyond[0], 1)
    return float(values[odd.argmax()]) if odd.any() else None


def _plain_limits(values: np.ndarray) -> tuple[float, float]:
    lower, upper = np.quantile(values, [_MOST_SHARE, 1 - _MOST_SHARE])
    reach = _ABSURD_SPREADS * (upper - lower) or np.inf
    low, high = values[values < lower - reach], values[values > upper + reach]
    return float(low.max(initial=-np.inf)), float(high.min(initial=np.inf))
