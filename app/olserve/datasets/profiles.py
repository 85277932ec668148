"""The exact summary of one column."""

import numpy as np
import pyarrow as pa

from olserve.datasets.arrays import type_of
from olserve.datasets.decimals import Decimals, as_decimals
from olserve.datasets.schemas import ColumnProfile, Level
from olserve_core.spellings.dates import MS_PER_DAY
from olserve_core.table import TICKS_PER_DAY, reading_of

_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TOP_LEVELS = 10
_LONGEST_LEVEL = 200


def profile(field: pa.Field, column: pa.Array, decimals: Decimals | None) -> ColumnProfile:
    """The column is in the form of an open dataset, and may be given as decimals too."""
    kind, reading = type_of(field.type), reading_of(field)
    summary = ColumnProfile(
        name=field.name,
        type=kind,
        n_missing=column.null_count,
        n_distinct=0,
        spelling=reading.spelling,
        refusal=reading.refusal,
        levels=list(reading.levels) or None,
        is_index=reading.is_index,
    )
    if kind == "text":
        _count_levels(summary, column.dictionary, np.bincount(column.indices.drop_null().to_numpy()))
    elif kind == "boolean":
        _count_levels(summary, pa.array([False, True]), np.array([column.false_count, column.true_count]))
    elif kind == "date":
        days = _days(column)
        _describe(summary, days, as_decimals(days, most_places=0))
    else:
        _describe(summary, column.to_numpy(), decimals)
    return summary


def _days(dates: pa.Array) -> np.ndarray:
    if dates.type == pa.date32():
        return dates.view(pa.int32()).to_numpy(zero_copy_only=False).astype(float)
    return dates.view(pa.int64()).to_numpy(zero_copy_only=False) / TICKS_PER_DAY[dates.type.unit]


def _count_levels(summary: ColumnProfile, levels: pa.Array, counts: np.ndarray) -> None:
    summary.n_distinct = int(np.count_nonzero(counts))
    top = np.argsort(-counts, kind="stable")[: min(_TOP_LEVELS, summary.n_distinct)]
    summary.top_levels = [
        Level(value=value[:_LONGEST_LEVEL] if isinstance(value, str) else value, count=count)
        for value, count in zip(levels.take(top).to_pylist(), counts[top].tolist())
    ]


def _describe(summary: ColumnProfile, values: np.ndarray, decimals: Decimals | None) -> None:
    """One count, or else one sort, gives the missing, the distinct and the quantiles."""
    ordered, counts = (decimals and decimals.tally()) or (np.sort(values), None)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    n_present = len(ordered) if counts is None else int(counts.sum())
    summary.n_missing = len(values) - n_present
    if not n_present:
        return
    summary.n_distinct = 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
    ranks = _QUANTILES * (n_present - 1)
    around = np.array([ranks, np.ceil(ranks)], int)
    below, above = ordered[around if counts is None else np.searchsorted(counts.cumsum(), around, "right")]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = (ordered if counts is None else ordered * counts).sum() / n_present
        figures = np.array([ordered[0], ordered[-1], mean, *(below + ranks % 1 * (above - below))])
    if summary.type == "date":
        figures = np.datetime_as_string(np.rint(figures * MS_PER_DAY).astype("datetime64[ms]"), "D")
    summary.min, summary.max, summary.mean, *quantiles = figures.tolist()
    summary.quantiles = dict(zip(map(str, _QUANTILES.tolist()), quantiles))
