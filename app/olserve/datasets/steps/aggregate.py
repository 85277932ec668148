"""One row for each group. Summaries skip missing values, and are missing where a group has no others."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from olserve.datasets.schemas import Aggregate
from olserve.datasets.steps.keys import group_numbers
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
    groups, n_groups = group_numbers([columns[name] for name in by], len(table))
    members = np.zeros(n_groups, np.int64)
    members[groups] = np.arange(len(table))
    result = table.select(by).take(members) if by else pa.table({"": [0]}).select([])
    warnings: list[Notice] = []
    for name, expression in step.columns.items():
        result = with_column(result, name, _summary(expression, table, groups, n_groups), warnings)
    return Outcome(result, warnings)


def _summary(expression: str, table: pa.Table, groups: np.ndarray, n_groups: int) -> Column:
    call = parse_expression(expression)
    if not isinstance(call, Call) or call.function not in _TYPES_TAKEN or call.keywords:
        message = f"a summary is one of {', '.join(_TYPES_TAKEN)} around an expression, as in `mean(price)`."
        raise call.error("invalid_step", message)
    if call.function == "count" and not call.arguments:
        return Column("number", np.bincount(groups, minlength=n_groups).astype(float))
    if len(call.arguments) != 1:
        raise call.error("invalid_step", f"{call.function}() takes one expression.")
    column = value_of(call.arguments[0], table)
    if column.type not in _TYPES_TAKEN[call.function]:
        raise call.error("invalid_step", f"{call.function}() needs numbers, and this is {column.type}.")
    missing = column.missing()
    present = ~missing if missing.any() else slice(None)
    values, groups = column.values[present].astype(float, copy=False), groups[present]
    counts = np.bincount(groups, minlength=n_groups)
    if call.function == "count":
        return Column("number", counts.astype(float))
    result = np.where(counts > 0, _reduce(call.function, values, groups, counts), np.nan)
    if column.type == "text":
        return replace(column, values=np.nan_to_num(result, nan=-1).astype(np.int32))
    is_share = column.type == "boolean" and call.function not in ("min", "max")
    return Column("number", result) if is_share else replace(column, values=result)


def _reduce(function: str, values: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The result for an empty group is arbitrary."""
    if function in ("min", "max"):
        extremes = np.full(len(counts), np.nan)
        (np.fmin if function == "min" else np.fmax).at(extremes, groups, values)
        return extremes
    if function == "median":
        by_value = np.argsort(values)
        order = by_value[np.argsort(groups[by_value].astype(np.min_scalar_type(len(counts))), kind="stable")]
        ordered, starts = np.append(values[order], np.nan), np.cumsum(counts) - counts
        return ordered[starts + (counts - 1) // 2] / 2 + ordered[starts + counts // 2] / 2
    sums = np.bincount(groups, values, len(counts))
    return sums if function == "sum" else sums / np.maximum(counts, 1)
