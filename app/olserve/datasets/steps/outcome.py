"""What a step hands back, and the column handling that steps share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olserve.datasets.arrays import field_of
from olserve_core.errors import InputError, Notice, did_you_mean, listing
from olserve_core.table import Column, to_arrow


@dataclass(frozen=True)
class Outcome:
    table: pa.Table
    warnings: Sequence[Notice] = ()
    n_dropped: int = 0
    n_missing: int | None = None
    n_unmatched_left: int | None = None
    n_unmatched_right: int | None = None
    n_repeated: int | None = None


def require_columns(table: pa.Table, names: Iterable[str], owner: str = "The table") -> None:
    known = set(table.column_names)
    for name in names:
        if name not in known:
            raise InputError("unknown_column", f"{owner} has no column '{name}'.{did_you_mean(name, known)}")


def with_column(table: pa.Table, name: str, column: Column, warnings: list[Notice]) -> pa.Table:
    """Add or replace a column. No dataset holds an infinity, so any become missing, with a warning."""
    if column.type != "text" and (infinite := np.isinf(column.values)).any():
        rows = listing((np.flatnonzero(infinite) + 1).tolist())
        message = f"'{name}' is missing in the rows where it would be infinite: {rows}."
        warnings.append(Notice("not_finite", message))
        column = Column(column.type, np.where(infinite, np.nan, column.values), reading=column.reading)
    array = pa.array(column.values, pa.float64()) if column.type == "number" else to_arrow(column)
    field = field_of(name, array.type, column.reading)
    if name in table.schema.names:
        return table.set_column(table.schema.get_field_index(name), field, array)
    return table.append_column(field, array)


def table_of(columns: Mapping[str, Column], warnings: list[Notice]) -> pa.Table:
    table = pa.table({"": pa.nulls(len(next(iter(columns.values())).values))}).select([])
    for name, column in columns.items():
        table = with_column(table, name, column, warnings)
    return table
