"""How a column's values are spread, alone and against a target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from olserve_core.serving import label_of, spread_over
from olserve_core.table import Column

Scale = Literal["number", "log", "date"]

_BINS = 30
_TAIL = 0.01
_SKEWED = 10
_MOST_POINTS = 2000
_TREND_POINTS = 12
_MOST_LEVELS = 20
_HUGE = 1e150


@dataclass(frozen=True)
class Histogram:
    """`n_beyond` values lie too far out to be drawn."""

    edges: np.ndarray
    counts: np.ndarray
    n_beyond: int


@dataclass(frozen=True)
class Scatter:
    """Some of the rows, and the median of y in bands of x, on scales whose logarithms are already taken."""

    x: np.ndarray
    y: np.ndarray
    x_scale: Scale
    y_scale: Scale
    trend: np.ndarray


@dataclass(frozen=True)
class Box:
    """The target among the rows of one level: its 5%, 25%, 50%, 75% and 95% points."""

    label: str
    n_rows: int
    quantiles: list[float]


def histogram(column: Column) -> Histogram | None:
    values = column.values[np.abs(column.values) < _HUGE]
    if column.type not in ("number", "date") or not len(values):
        return None
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    reach = (high - low) / 2 or np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    low, high = near.min(), near.max()
    if high - low <= 1e-9 * abs(high) + 1e-150:  # one value, or as good as one
        edges = low + (0.5 + 1e-6 * abs(low)) * np.array([-1, 1])
    elif (near == near.round()).all():  # each bin holds as many whole numbers as the next
        width = np.ceil((high - low + 1) / _BINS)
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    return Histogram(edges, np.histogram(near, edges)[0], len(values) - len(near))


def scaled(values: np.ndarray) -> tuple[np.ndarray, Scale]:
    """Positive values that reach far beyond their median are plotted by their logarithms."""
    finite = values[np.isfinite(values)]
    is_skewed = len(finite) and finite.min() > 0 and finite.max() > _SKEWED * np.median(finite)
    return (np.log10(values), "log") if is_skewed else (values, "number")


def scatter(column: Column, target: Column) -> Scatter | None:
    both = (np.abs(column.values) < _HUGE) & (np.abs(target.values) < _HUGE)
    if not both.any():
        return None
    x, x_scale = scaled(column.values[both]) if column.type == "number" else (column.values[both], "date")
    y, y_scale = scaled(target.values[both])
    bands = np.searchsorted(np.quantile(x, np.linspace(0, 1, _TREND_POINTS + 1)[1:-1]), x)
    trend = np.array([(np.median(x[bands == b]), np.median(y[bands == b])) for b in np.unique(bands)]).T
    shown = spread_over(np.arange(len(x)), _MOST_POINTS)
    return Scatter(x[shown], y[shown], x_scale, y_scale, trend)


def boxes(column: Column, target: Column) -> list[Box]:
    """For the commonest levels and for the rows that have none, the highest median first."""
    known = np.abs(target.values) < _HUGE
    missing = column.missing()
    levels, counts = np.unique(column.values[known & ~missing], return_counts=True)
    groups = [
        (
            column.levels[level] if column.type == "text" else label_of(level, column.type),
            column.values == level,
        )
        for level in levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]].tolist()
    ]
    found = [
        Box(label, len(values), np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist())
        for label, rows in [*groups, ("(empty)", missing)]
        if len(values := target.values[rows & known])
    ]
    return sorted(found, key=lambda box: -box.quantiles[2])
