"""One row for each group. Summaries skip missing values, and are missing where a group has no others."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
lazy import polars as pl

from olserve.datasets.schemas import Aggregate
from olserve.datasets.steps.keys import frame_of, series_of
from olserve.datasets.steps.outcome import Outcome, require_columns, table_of
from olserve.datasets.steps.single import value_of
from olserve_core.errors import InputError, Notice
from olserve_core.serving import Call, parse_expression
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
    by = keys_of(table, step)
    functions = []
    columns = [as_table(table)[name] for name in by]
    for call in map(summary_call, step.columns.values()):
        column = (
            value_of(call.arguments[0], table) if call.arguments else Column("number", np.zeros(len(table)))
        )
        require_type(call, column)
        functions.append(call.function)
        columns.append(column)
    warnings: list[Notice] = []
    found = summarised(columns, len(by), functions)
    return Outcome(table_of(dict(zip([*by, *step.columns], found)), warnings), warnings)


def keys_of(table: pa.Table, step: Aggregate) -> list[str]:
    by = list(dict.fromkeys(step.by))
    require_columns(table, by)
    if clashes := set(by) & set(step.columns):
        raise InputError("invalid_step", f"'{min(clashes)}' is in `by`. Give the summary another name.")
    return by


def summary_call(expression: str) -> Call:
    call = parse_expression(expression)
    if not isinstance(call, Call) or call.function not in _TYPES_TAKEN or call.keywords:
        message = f"a summary is one of {', '.join(_TYPES_TAKEN)} around an expression, as in `mean(price)`."
        raise call.error("invalid_step", message)
    if len(call.arguments) != 1 and (call.arguments or call.function != "count"):
        raise call.error("invalid_step", f"{call.function}() takes one expression.")
    return call


def require_type(call: Call, column: Column) -> None:
    if column.type not in _TYPES_TAKEN[call.function]:
        raise call.error("invalid_step", f"{call.function}() needs numbers, and this is {column.type}.")


def summarised(columns: list[Column], n_keys: int, functions: list[str]) -> list[Column]:
    """The first `n_keys` columns with a row for each group, and each of the others under its function."""
    keys, others = columns[:n_keys], columns[n_keys:]
    groups = frame_of(keys or [Column("number", np.zeros(len(others[0].values)))])
    values = {f"value {at}": series_of(column) for at, column in enumerate(others)}
    found = (
        groups.with_columns(**values)
        .with_row_index("row")
        .group_by(groups.columns)
        .agg(pl.col("row").first(), *map(_reduced, functions, values))
        .sort(groups.columns, nulls_last=True)
    )
    result = [key.take(found["row"].to_numpy()) for key in keys]
    for value, function, column in zip(values, functions, others):
        figures = found[value].cast(pl.Float64).to_numpy()
        if not (keys or len(figures)):  # no rows, as one group
            figures = np.array([0 if function == "count" else np.nan], float)
        result.append(as_summary(function, column, figures))
    return result


def _reduced(function: str, name: str) -> pl.Expr:
    summary = getattr(pl.col(name), function)()
    return pl.when(pl.col(name).count() > 0).then(summary) if function == "sum" else summary


def as_summary(function: str, source: Column, figures: np.ndarray) -> Column:
    if function == "count" or (source.type == "boolean" and function not in ("min", "max")):
        return Column("number", figures)
    if source.type == "text":
        figures = np.nan_to_num(figures, nan=-1).astype(np.int32)
    return replace(source, values=figures)
