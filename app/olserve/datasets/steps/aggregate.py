"""One row for each group. Summaries skip missing values, and are missing where a group has no others."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
lazy import polars as pl

from olserve.datasets.schemas import Aggregate
from olserve.datasets.steps.keys import frame_of, series_of
from olserve.datasets.steps.outcome import Outcome, require_columns, with_column
from olserve.datasets.steps.single import value_of
from olserve_core.errors import InputError, Notice
from olserve_core.formula import Call, parse_expression
from olserve_core.table import Column, as_table

_TYPES_TAKEN = {
    "mean": ("number", "boolean", "date"),
    "median": ("number", "boolean", "date"),
    "min": ("number", "boolean", "date", "text"),
    "max": ("number", "boolean", "date", "text"),
    "sum": ("number", "boolean"),
    "count": ("number", "boolean", "date", "text"),
}


def aggregate(table: pa.Table, step: Aggregate) -> Outcome:
    by = list(dict.fromkeys(step.by))
    require_columns(table, by)
    if clashes := set(by) & set(step.columns):
        raise InputError("invalid_step", f"'{min(clashes)}' is in `by`. Give the summary another name.")
    columns = as_table(table)
    groups = frame_of([columns[name] for name in by] or [Column("number", np.zeros(len(table)))])
    keys = groups.columns
    summaries = [_summarised(expression, table) for expression in step.columns.values()]
    values = {f"value {at}": series_of(column) for at, (_, column) in enumerate(summaries)}
    found = (
        groups.with_columns(**values)
        .with_row_index("row")
        .group_by(keys)
        .agg(pl.col("row").first(), *map(_reduced, (function for function, _ in summaries), values))
        .sort(keys, nulls_last=True)
    )
    result = table.select(by).take(found["row"].to_numpy()) if by else pa.table({"": [0]}).select([])
    warnings: list[Notice] = []
    for name, value, (function, column) in zip(step.columns, values, summaries):
        figures = found[value].cast(pl.Float64).to_numpy()
        if len(figures) < len(result):  # no rows, as one group
            figures = np.array([0 if function == "count" else np.nan], float)
        result = with_column(result, name, _as_column(function, column, figures), warnings)
    return Outcome(result, warnings)


def _summarised(expression: str, table: pa.Table) -> tuple[str, Column]:
    """The summary's function, and the column that it takes."""
    call = parse_expression(expression)
    if not isinstance(call, Call) or call.function not in _TYPES_TAKEN or call.keywords:
        message = f"a summary is one of {', '.join(_TYPES_TAKEN)} around an expression, as in `mean(price)`."
        raise call.error("invalid_step", message)
    if call.function == "count" and not call.arguments:
        return "count", Column("number", np.zeros(len(table)))
    if len(call.arguments) != 1:
        raise call.error("invalid_step", f"{call.function}() takes one expression.")
    column = value_of(call.arguments[0], table)
    if column.type not in _TYPES_TAKEN[call.function]:
        raise call.error("invalid_step", f"{call.function}() needs numbers, and this is {column.type}.")
    return call.function, column


def _reduced(function: str, name: str) -> pl.Expr:
    summary = getattr(pl.col(name), function)()
    return pl.when(pl.col(name).count() > 0).then(summary) if function == "sum" else summary


def _as_column(function: str, source: Column, figures: np.ndarray) -> Column:
    if function == "count" or (source.type == "boolean" and function not in ("min", "max")):
        return Column("number", figures)
    if source.type == "text":
        figures = np.nan_to_num(figures, nan=-1).astype(np.int32)
    return replace(source, values=figures)
