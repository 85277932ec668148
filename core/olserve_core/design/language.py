"""The whole expression language, and the evaluation of one expression on a table."""

from dataclasses import replace

import numpy as np

from olserve_core.design import (  # noqa: F401 (each registers its functions)
    bases,
    contrasts,
    definitions,
    factors,
    flags,
    functions,
    intervals,
    ramps,
    smooths,
    spatial,
    splines,
)
from olserve_core.design.arguments import FUNCTIONS
from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler, Language, Value
from olserve_core.design.operators import compile_chain
from olserve_core.design.source import Source
from olserve_core.design.vectors import is_vector
from olserve_core.errors import FormulaError, InputError, did_you_mean
from olserve_core.formula import Call, Name, Node, parse_expression, resolve
from olserve_core.formula.names import rewrite
from olserve_core.table import Column, Data, Reading, Table, as_table

LANGUAGE = Language(FUNCTIONS, compile_chain)
_BY_NUMBER = (
    "a condition is needed. To choose rows by number, write 'row_number() %in% 1:20' or 'row_number() != 6'."
)


def evaluate(expression: str | Node, data: Data, known: Learned | None = None) -> Column:
    """An expression's value in every row. Arithmetic may give infinities; what is undefined is missing."""
    table = as_table(data)
    node = resolve(parse_expression(expression) if isinstance(expression, str) else expression, table.names)
    if "row_number" in node.functions:
        node, table = _with_row_numbers(node, table)
    compiler = Compiler(LANGUAGE, known or Learned(), Source(table), np.arange(table.n_rows))
    value: Value = compiler.value(node)
    if value.type != "text":
        return Column(value.type, compiler.compute(value.step)[0])
    levels = tuple(sorted(value.levels))
    codes = compiler.compute(compiler.recode(value, levels))[0]
    reading = Reading(levels=value.levels if factors.lists_levels(node) else ())
    return Column("text", np.where(codes < len(levels), codes, -1).astype(np.int32), levels, reading)


def evaluate_condition(where: str, data: Data, known: Learned | None = None) -> Column:
    try:
        node = parse_expression(where)
        if is_vector(node) and not node.columns:
            raise node.error("wrong_type", _BY_NUMBER)
        condition = _dropping_suspects(node, as_table(data), known)
    except InputError as error:
        error.message = f"In where: {error.message}"
        raise
    if condition.type != "boolean":
        message = f"where gives a {condition.type}, not true or false. Compare it, as in 'price > 0'."
        raise InputError("wrong_type", message if node.columns else f"In where: {_BY_NUMBER}")
    return condition


def _dropping_suspects(node: Node, table: Table, known: Learned | None) -> Column:
    """A condition may read a column that has a suspect code, if it leaves out the rows with that code."""

    def trusted(name: str) -> Column:
        column = table[name]
        if column.reading.suspect is None:
            return column
        return replace(column, reading=replace(column.reading, refusal=None))

    condition = evaluate(node, Table(table.names, table.n_rows, trusted), known)
    for name in filter(table.__contains__, node.columns):
        if table[name].reading.refusal and (refusal := table[name].refusal_for(condition.values == 1)):
            raise node.error("mixed_column", refusal)
    return condition


def evaluate_weights(weights: str, table: Table, known: Learned | None = None) -> Column:
    """The column of that name or, if there is none, the value of that expression."""
    column = table[weights] if weights in table else _computed_weights(weights, table, known)
    if column.reading.refusal or column.type not in ("number", "boolean"):
        raise InputError(
            "invalid_weights", column.reading.refusal or f"The weights '{weights}' must be numbers."
        )
    return column


def _computed_weights(weights: str, table: Table, known: Learned | None) -> Column:
    """A weight that is undefined though its columns are given is infinite, so as not to pass for missing."""
    try:
        node = parse_expression(weights)
    except FormulaError as error:
        hint = did_you_mean(weights, table.names) or f" As an expression: {error.message}"
        raise InputError("unknown_column", f"There is no column '{weights[:200]}'.{hint}") from None
    try:
        column = evaluate(node, table, known)
    except InputError as error:
        error.message = f"In weights: {error.message}"
        raise
    if column.type != "number" or factors.leaves_values_out(node):
        return column
    undefined = column.missing()
    for name in filter(table.__contains__, node.columns):
        undefined &= ~table[name].missing()
    return Column("number", np.where(undefined, np.inf, column.values))


def _with_row_numbers(node: Node, table: Table) -> tuple[Node, Table]:
    """Read `row_number()` from one more column, which counts from 1 as messages and findings do."""
    name = max(table.names, key=len, default="") + "#"

    def as_column(part: Node) -> Node:
        if not (isinstance(part, Call) and part.function == "row_number"):
            return part
        if part.arguments or part.keywords:
            raise part.error("invalid_formula", "row_number() takes no arguments.")
        return Name(part.text, part.position, 1, name)

    def load(wanted: str) -> Column:
        return Column("number", np.arange(1.0, table.n_rows + 1)) if wanted == name else table[wanted]

    return rewrite(node, as_column), Table((*table.names, name), table.n_rows, load)
