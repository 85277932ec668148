"""The response of an automatic model: its scale, and the placeholder values that are not prices at all."""

from dataclasses import dataclass

import numpy as np

from olserve_core.design.factors import label_of
from olserve_core.formula import quote
from olserve_core.table import Table

_MOST_SHARE, _MOST_STOCK_SHARE = 0.05, 0.3
"""More rows on one side are part of the market, however odd. The second is for a few stock values."""
_STOCK_VALUES = 3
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
    """Whether the target is positive, but for strays, or for stock values such as 0 that stand well apart."""
    strays, positive = values[values <= 0], values[values > 0]
    if len(strays) <= 0.005 * len(values):
        return True
    if len(strays) > _MOST_STOCK_SHARE * len(values) or len(np.unique(strays)) > _STOCK_VALUES:
        return False
    low, middle = np.quantile(positive, [0.01, 0.5])
    return bool(low > max(0.02 * middle, 2 * np.diff(np.unique(positive)).min(initial=np.inf)))


def set_aside(name: str, table: Table, rows: np.ndarray) -> SetAside:
    """The target is given in all of the `rows`."""
    values = table[name].values[rows]
    low, high = _log_limits(values) if takes_log(values) else _plain_limits(values)
    if _is_segment(table, rows, values, (values > 0) & (values <= low)):
        low = 0.0
    if _is_segment(table, rows, values, values >= high):
        high = np.inf
    odd = (values <= low) | (values >= high)
    bounds = [(">", low, (values <= low).any()), ("<", high, (values >= high).any())]
    kept = [f"{quote(name)} {sign} {label_of(limit, 'number')}" for sign, limit, used in bounds if used]
    listed = np.flatnonzero(odd)[:_MOST_LISTED]
    return SetAside(
        int(odd.sum()),
        tuple((table.places(rows[listed]) + 1).tolist()),
        tuple(values[listed].tolist()),
        " & ".join(kept) or None,
    )


def _is_segment(table: Table, rows: np.ndarray, values: np.ndarray, odd: np.ndarray) -> bool:
    """Whether odd values vary as prices do, and are typical of one level, as those of parking spaces are."""
    n_odd = int(odd.sum())
    if n_odd < _REPEATED or len(np.unique(values[odd])) < max(n_odd / 4, _REPEATED):
        return False
    for name in table.names:
        column = table[name].values[rows]
        levels, counts = np.unique(column[odd], return_counts=True)
        if counts.max() >= 0.8 * n_odd and (column == levels[counts.argmax()]).sum() <= 3 * n_odd:
            return True
    return False


def _log_limits(values: np.ndarray) -> tuple[float, float]:
    """The nearest placeholder on each side."""
    distinct, counts = np.unique(values[values > 0], return_counts=True)
    logs, shares = (
        np.log(distinct),
        np.minimum(counts / counts.sum(), 0.02),
    )  # so that no stock value sets the scale
    lower, centre, upper = np.quantile(logs, [0.1, 0.5, 0.9], weights=shares, method="inverted_cdf")
    spread = (upper - lower) / 2.563 or np.inf
    low = _first_placeholder(distinct[::-1], counts[::-1], centre - logs[::-1], spread)
    return low or 0.0, _first_placeholder(distinct, counts, logs - centre, spread) or np.inf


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
    most = np.where(np.arange(len(values))[::-1] < _STOCK_VALUES, _MOST_STOCK_SHARE, _MOST_SHARE)
    odd &= beyond <= np.maximum(most * beyond[0], 1)
    return float(values[odd.argmax()]) if odd.any() else None


def _plain_limits(values: np.ndarray) -> tuple[float, float]:
    lower, upper = np.quantile(values, [_MOST_SHARE, 1 - _MOST_SHARE])
    reach = _ABSURD_SPREADS * (upper - lower) or np.inf
    low, high = values[values < lower - reach], values[values > upper + reach]
    return float(low.max(initial=-np.inf)), float(high.min(initial=np.inf))
