"""SQL expressions as a graph, and the query that computes one with no long part written twice."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from string import Formatter
from typing import Any

import numpy as np

from olserve_core.sql.dialects import Dialect, identifier

_LONGEST_REPEATED = 200
_MOST_SUMMED = 32
"""Engines limit the depth of an expression, and a flat sum is as deep as it is long."""
_LARGEST_EXPONENT = 700.0

type Operand = Sql | float | str


@dataclass(frozen=True, eq=False)
class Sql:
    """A template of our own, and its operands. Users' text is only ever an operand, and so gets quoted.

    It takes arithmetic and the NumPy functions that undo a response's transform. What is undefined is NULL,
    where an engine would stop the whole query with an error.
    """

    template: str
    operands: tuple[Operand, ...] = ()

    def __add__(self, other: Operand) -> Sql:
        return sql("({0} + {1})", self, other)

    def __sub__(self, other: Operand) -> Sql:
        return sql("({0} - {1})", self, other)

    def __rsub__(self, other: Operand) -> Sql:
        return sql("({0} - {1})", other, self)

    def __mul__(self, other: Operand) -> Sql:
        return sql("({0} * {1})", self, other)

    def __truediv__(self, other: Operand) -> Sql:
        return divide(self, other)

    def __pow__(self, other: Operand) -> Sql:
        return power(self, other)

    def __rpow__(self, other: Operand) -> Sql:
        return power(other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any) -> Sql:
        return _UFUNCS[function](*operands)


@dataclass(frozen=True, eq=False)
class Field(Sql):
    """A column of the table, whose name is the `template`."""


def sql(template: str, *operands: Operand) -> Sql:
    return Sql(template, operands)


def divide(a: Operand, b: Operand) -> Sql:
    return sql("({0} / {1})" if isinstance(b, float) and b else "({0} / NULLIF({1}, 0))", a, b)


def power(a: Operand, b: Operand) -> Sql:
    if b == 2:
        return sql("({0} * {0})", a)
    is_defined = "{0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = floor({1}))"
    return sql(f"(CASE WHEN {is_defined} THEN power({{0}}, {{1}}) END)", a, b)


def exp(a: Operand) -> Sql:
    return sql("(CASE WHEN {0} < -{1} THEN 0 WHEN {0} <= {1} THEN exp({0}) END)", a, _LARGEST_EXPONENT)


def log(a: Operand) -> Sql:
    return sql("(CASE WHEN {0} > 0 THEN ln({0}) END)", a)


def floor(a: Operand) -> Sql:
    return sql("floor({0})", a)


def total(terms: Sequence[Operand]) -> Sql:
    if len(terms) > _MOST_SUMMED:
        return total([total(terms[at : at + _MOST_SUMMED]) for at in range(0, len(terms), _MOST_SUMMED)])
    return sql(f"({'\n + '.join(f'{{{at}}}' for at in range(len(terms)))})", *terms)


_UFUNCS: dict[np.ufunc, Callable[..., Sql]] = {
    np.exp: exp,
    np.expm1: lambda v: exp(v) - 1.0,
    np.exp2: lambda v: power(2.0, v),
    np.sinh: lambda v: (exp(v) - exp(0.0 - v)) / 2.0,
    np.square: lambda v: power(v, 2.0),
    np.log: log,
    np.negative: lambda v: 0.0 - v,
    np.reciprocal: lambda v: divide(1.0, v),
    np.power: power,
    np.subtract: lambda a, b: sql("({0} - {1})", a, b),
}


def query(value: Sql, table: str, dialect: Dialect) -> str:
    """The table's rows with `value` added. Long parts that are used again get a name, in subqueries."""
    nodes = list(_in_order(value))
    uses = Counter(operand for node in nodes for operand in _uses(node))
    texts: dict[Sql, str] = {}
    depths: dict[Sql, int] = {}
    stages: list[list[str]] = []
    for node in nodes:
        operands = [texts[each] if isinstance(each, Sql) else dialect.literal(each) for each in node.operands]
        is_field = isinstance(node, Field)
        texts[node] = f"t.{identifier(node.template)}" if is_field else node.template.format(*operands)
        depths[node] = max((depths[each] for each in node.operands if isinstance(each, Sql)), default=0)
        if uses[node] > 1 and len(texts[node]) > _LONGEST_REPEATED:
            name = f'"olserve step {sum(map(len, stages)) + 1}"'
            stages += [[]] if depths[node] == len(stages) else []
            stages[depths[node]].append(f"{texts[node]} AS {name}")
            texts[node] = name
            depths[node] += 1
    return _staged(texts[value], stages, ".".join(map(identifier, table.split("."))), dialect)


def _staged(value: str, stages: list[list[str]], table: str, dialect: Dialect) -> str:
    """Only DuckDB can leave columns out of `*`. Elsewhere the stages are one subquery, of the row at hand."""
    if not stages:
        return f"SELECT t.*, {value} AS value\nFROM {table} AS t\n"
    columns = [",\n".join(stage) for stage in stages]
    if dialect.name == "duckdb":
        for stage in columns:
            table = f"(SELECT *,\n{stage}\nFROM {table} AS t)"
        names = ", ".join(f'"olserve step {number + 1}"' for number in range(sum(map(len, stages))))
        return f"SELECT t.* EXCLUDE ({names}), {value} AS value\nFROM {table} AS t\n"
    steps = f"(SELECT {columns[0]}{dialect.fence}) AS steps"
    for stage in columns[1:]:
        steps = f"(SELECT *,\n{stage}\nFROM {steps}{dialect.fence}) AS steps"
    return f"SELECT t.*, (SELECT {value}\nFROM {steps}) AS value\nFROM {table} AS t\n"


def _in_order(value: Sql) -> Iterator[Sql]:
    """Each node after its operands."""
    graph: dict[Sql, list[Sql]] = {}
    waiting = [value]
    while waiting:
        if (node := waiting.pop()) not in graph:
            graph[node] = [each for each in node.operands if isinstance(each, Sql)]
            waiting += graph[node]
    return iter(TopologicalSorter(graph).static_order())


def _uses(node: Sql) -> Iterator[Sql]:
    if node.operands:
        slots = (node.operands[int(slot)] for _, slot, *_ in Formatter().parse(node.template) if slot)
        yield from (operand for operand in slots if isinstance(operand, Sql))
