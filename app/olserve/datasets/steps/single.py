"""Steps that treat each row of one table alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from olserve.datasets.schemas import Compute, Drop, Filter, Select
from olserve.datasets.steps.outcome import Outcome, require_columns, with_column
from olserve_core.design import evaluate
from olserve_core.design.language import evaluate_condition
from olserve_core.errors import InputError, Notice, listing
from olserve_core.formula import Name, Node, names_in, parse_expression
from olserve_core.table import Column, reading_of


def filter_rows(table: pa.Table, step: Filter) -> Outcome:
    condition = evaluate_condition(step.where, table)
    keep = condition.values == 1
    kept = table if keep.all() else table.take(np.flatnonzero(keep))
    return Outcome(kept, n_dropped=len(table) - len(kept), n_missing=int(condition.missing().sum()))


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
            undefined &= ~evaluate(name, table).missing()
    return np.flatnonzero(undefined)


def value_of(expression: Node, table: pa.Table) -> Column:
    """A column that is only renamed or summarised keeps its spelling, for predictions to use."""
    column = evaluate(expression, table)
    if isinstance(expression, Name):
        return replace(column, reading=reading_of(table.schema.field(expression.name)))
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
