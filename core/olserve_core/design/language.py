"""The whole expression language, and the evaluation of one expression on a table."""

import numpy as np

from olserve_core.design import bases, factors, functions, spatial  # noqa: F401 (each registers its functions)
from olserve_core.design.arguments import FUNCTIONS
from olserve_core.design.blueprint import Learned
from olserve_core.design.compiler import Compiler, Language, Value
from olserve_core.design.operators import compile_chain
from olserve_core.design.source import Source
from olserve_core.errors import InputError
from olserve_core.formula import Node, parse_expression
from olserve_core.formula.syntax import require_columns
from olserve_core.table import Column, Data, as_table

LANGUAGE = Language(FUNCTIONS, compile_chain)


def evaluate(expression: str | Node, data: Data, known: Learned | None = None) -> Column:
    """An expression's value in every row. Arithmetic may give infinities; what is undefined is missing."""
    node, table = parse_expression(expression) if isinstance(expression, str) else expression, as_table(data)
    require_columns(node, table.names)
    compiler = Compiler(LANGUAGE, known or Learned(), Source(table), np.arange(table.n_rows))
    value: Value = compiler.value(node)
    if value.type != "text":
        return Column(value.type, compiler.compute(value.step)[0])
    levels = tuple(sorted(value.levels))
    codes = compiler.compute(compiler.recode(value, levels))[0]
    return Column("text", np.where(codes < len(levels), codes, -1).astype(np.int32), levels)


def evaluate_condition(where: str, data: Data) -> Column:
    try:
        condition = evaluate(where, data)
    except InputError as error:
        error.message = f"In where: {error.message}"
        raise
    if condition.type != "boolean":
        raise InputError(
            "wrong_type", f"where gives a {condition.type}, not true or false. Compare it, as in 'price > 0'."
        )
    return condition
