"""Steps that choose or compute the rows and columns of one table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from olserve.datasets.schemas import Compute, Distinct, Drop, Filter, Sample, Select
from olserve.datasets.steps.keys import compared_columns, frame_of
from olserve.datasets.steps.outcome import Outcome, require_columns, with_column
from olserve_core.errors import InputError, Notice, listing
from olserve_core.serving import (
    Name,
    Node,
    evaluate_condition,
    evaluate_expression,
    names_in,
    parse_expression,
)
from olserve_core.table import Column, as_table, reading_of


def filter_rows(table: pa.Table, step: Filter) -> Outcome:
    condition = evaluate_condition(step.where, table)
    keep = condition.values == 1
    kept = table if keep.all() else table.take(np.flatnonzero(keep))
    return Outcome(kept, n_dropped=len(table) - len(kept), n_missing=int(condition.missing().sum()))


def distinct(table: pa.Table, step: Distinct) -> Outcome:
    require_columns(table, step.by or ())
    keys = map(as_table(table).__getitem__, step.by) if step.by else compared_columns(table)
    rows = frame_of(keys).to_struct()
    is_kept = rows.is_first_distinct() if step.keep == "first" else rows.is_last_distinct()
    kept = table.filter(is_kept.to_arrow())
    return Outcome(kept, n_dropped=len(table) - len(kept))


def sample(table: pa.Table, step: Sample) -> Outcome:
    if step.n > len(table):
        return Outcome(table, [sample_too_large(len(table))])
    rows = np.random.default_rng(step.seed).choice(len(table), step.n, replace=False)
    return Outcome(table.take(np.sort(rows)), n_dropped=len(table) - step.n)


def sample_too_large(n_rows: int) -> Notice:
    return Notice("sample_too_large", f"The table has only {n_rows:,} rows, so all were kept.")


def compute(table: pa.Table, step: Compute) -> Outcome:
    warnings: list[Notice] = []
    for name, expression in step.columns.items():
        node = parse_expression(expression)
        column = value_of(node, table)
        if column.type == "number" and len(undefined := _undefined_rows(column, node, table)):
            message = (
                f"'{name}' is missing in the rows where it is undefined: {listing((undefined + 1).tolist())}."
            )
            warnings.append(Notice("not_finite", message))
        table = with_column(table, name, column, warnings)
    return Outcome(table, warnings)


def _undefined_rows(column: Column, expression: Node, table: pa.Table) -> np.ndarray:
    """Where the result is missing although no input is, as with the logarithm of -5."""
    undefined = np.isnan(column.values)
    for name in names_in(expression) if undefined.any() else ():
        if name.name in table.column_names:
            undefined &= ~evaluate_expression(name, table).missing()
    return np.flatnonzero(undefined)


def value_of(expression: Node, table: pa.Table) -> Column:
    """A column that is only renamed or summarised keeps its spelling, for predictions to use."""
    column = evaluate_expression(expression, table)
    if isinstance(expression, Name):
        reading = reading_of(table.schema.field(expression.name))
        return replace(column, reading=replace(reading, is_index=False))
    return column


def select(table: pa.Table, step: Select) -> Outcome:
    require_columns(table, step.columns)
    return Outcome(table.select(list(dict.fromkeys(step.columns))))


def drop(table: pa.Table, step: Drop) -> Outcome:
    require_columns(table, step.columns)
    dropped = set(step.columns)
    if len(dropped) == table.num_columns:
        raise InputError("invalid_step", "That would drop every column. Keep at least one.")
    return Outcome(table.select([name for name in table.column_names if name not in dropped]))
