"""Scored rows cut into segments by other columns, to show where a model does well and badly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.design.factors import OTHER_LEVEL, label_of
from olserve_core.errors import InputError
from olserve_core.limits import MAX_SEGMENT_COLUMNS, MAX_SEGMENTS
from olserve_core.metrics import Metrics
from olserve_core.table import Column, Table

_QUINTILES = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class Segment:
    """`level` is a value, a month such as `2024-03` or a range such as `30 to 48`, or null where missing."""

    column: str
    level: str | None
    n_obs: int
    metrics: Metrics


@dataclass(frozen=True)
class CoveredSegment(Segment):
    coverage: float


def segment_columns(table: Table, by: str | Sequence[str]) -> dict[str, Column]:
    """Checked before any work is done."""
    names = [by] if isinstance(by, str) else by
    if len(names) > MAX_SEGMENT_COLUMNS:
        raise InputError("invalid_request", f"by takes at most {MAX_SEGMENT_COLUMNS} columns.")
    return {name: table[name] for name in names}


def cut(columns: dict[str, Column], rows: np.ndarray) -> Iterator[tuple[str, str | None, np.ndarray]]:
    """Each segment's column and level, and its positions among some rows."""
    for name, whole in columns.items():
        column = whole.take(rows)
        missing = column.missing()
        present = np.flatnonzero(~missing)
        if len(present):
            parts = _by_quintile if column.type == "number" else _by_value
            for level, positions in parts(column.take(present)):
                yield name, level, present[positions]
        if missing.any():
            yield name, None, np.flatnonzero(missing)


def _by_quintile(column: Column) -> Iterator[tuple[str, np.ndarray]]:
    """Equal numbers stay together, and five or fewer different ones are a segment each."""
    values = column.values
    edges = np.unique(values)
    if len(edges) > len(_QUINTILES) + 1:
        edges = np.quantile(values, _QUINTILES, method="lower")
    parts = np.searchsorted(edges, values)
    for part in np.flatnonzero(np.bincount(parts)):
        positions = np.flatnonzero(parts == part)
        ends = (label_of(end(values[positions]).item(), "number") for end in (np.min, np.max))
        yield " to ".join(dict.fromkeys(ends)), positions


def _by_value(column: Column) -> Iterator[tuple[str, np.ndarray]]:
    """The commonest values, or months, in their own order. The rest come last, together."""
    values = column.values
    if column.type == "date":
        values = np.floor(values).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    order = np.argsort(values, kind="stable")
    distinct, starts, counts = np.unique(values[order], return_index=True, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_SEGMENTS])
    is_left = np.ones(len(values), bool)
    for index in kept:
        positions = order[starts[index] : starts[index] + counts[index]]
        is_left[positions] = False
        yield _label(column, distinct[index].item()), positions
    if is_left.any():
        yield OTHER_LEVEL, np.flatnonzero(is_left)


def _label(column: Column, value: float) -> str:
    if column.type == "date":
        return str(np.datetime64(int(value), "M"))
    return column.levels[int(value)] if column.type == "text" else label_of(value, column.type)
