"""From a program's registers to SQL. NULL stands for NaN, and for a result that is infinite."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import cast

import numpy as np

from olserve_core.design import Input
from olserve_core.design.program import Feed, Op, Program, run
from olserve_core.spellings.cells import missing_values
from olserve_core.spellings.words import TRUTHS
from olserve_core.sql.cases import Cases, Cubics, Key
from olserve_core.sql.dialects import Dialect
from olserve_core.sql.expressions import Field, Operand, Sql, divide, exp, floor, log, power, sql, total
from olserve_core.sql.text import Text

type Value = float | Cases | Cubics | Sql

_TEMPLATES = {
    Op.ADD: "({0} + {1})",
    Op.SUBTRACT: "({0} - {1})",
    Op.MULTIPLY: "({0} * {1})",
    Op.FILL: "COALESCE({0}, {1})",
    Op.AND: "(CASE WHEN {0} = 0 OR {1} = 0 THEN 0 ELSE {0} * {1} END)",
    Op.LOG10: "(CASE WHEN {0} > 0 THEN log10({0}) END)",
    Op.SQRT: "(CASE WHEN {0} >= 0 THEN sqrt({0}) END)",
    Op.ABS: "abs({0})",
    Op.SIN: "sin({0})",
    Op.COS: "cos({0})",
    Op.ATAN: "atan({0})",
    Op.FLOOR: "floor({0})",
}
_CHOICES = {
    Op.IS_MISSING: "(CASE WHEN {0} IS NULL THEN 1e0 ELSE 0e0 END)",
    Op.LESS: "(CASE {0} < {1} WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END)",
    Op.EQUAL: "(CASE {0} = {1} WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END)",
    Op.CHOOSE: "(CASE {0} <> 0 WHEN TRUE THEN {1} WHEN FALSE THEN {2} END)",
}
"""Their results may all be literals."""
_N_OPERANDS = {
    Op.CONSTANT: 0,
    **dict.fromkeys((Op.CLIP, Op.CHOOSE), 3),
    **dict.fromkeys((Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.CUBIC, Op.BUMP, Op.FILL), 2),
    **dict.fromkeys((Op.POWER, Op.MODULO, Op.LESS, Op.EQUAL, Op.AND, Op.ROUND), 2),
}


class Translator:
    def __init__(self, inputs: Mapping[str, Input], dialect: Dialect) -> None:
        self._inputs = inputs
        self._dialect = dialect
        self._text = cache(lambda name: Text(name, inputs[name], dialect))
        self.written: Callable[[Value], Operand] = cache(self._write)

    def registers(self, program: Program) -> list[Value]:
        values = list(map(self._feed, program.feeds))
        for op, *operands, start, stop in program.code.tolist():
            given = [values[operand] for operand in operands[: _N_OPERANDS.get(op, 1)]]
            values.append(self.apply(Op(op), *given, constants=program.constants[start:stop]))
        return values

    def apply(self, op: Op, *operands: Value, constants: Sequence[float] | np.ndarray = ()) -> Value:
        k = np.array(constants, float)
        if (folded := _folded(op, operands, k)) is not None:
            return folded
        if op == Op.CUBIC and isinstance(piece := operands[1], Cases):
            return Cubics(piece.key, self.written(operands[0]), k.reshape(-1, 5)[piece.values.astype(int)])
        given = list(map(self.written, operands))
        if op in (Op.INTERVAL, Op.MATCH):
            return Key(given[0], k.tolist(), are_breaks=op == Op.INTERVAL).numbered()
        if op == Op.LOOKUP:
            return Cases(Key(given[0], np.arange(float(len(k))).tolist()), np.append(k, [np.nan, np.nan]))
        if op in _CHOICES:
            return sql(self._dialect.real, sql(_CHOICES[op], *given))
        return sql(_TEMPLATES[op], *given) if op in _TEMPLATES else _FUNCTIONS[op](*given, *k.tolist())

    def combination(self, terms: Sequence[tuple[float, Value]]) -> Sql:
        """The sum of some multiples. All of one factor's become one CASE, and so do all of one spline's."""
        sums: dict[object, Value] = {}
        for multiple, value in terms:
            if isinstance(value, Cubics):
                kind: object = value.key, value.x, value.pieces[:, 0].tobytes()
                pieces = value.pieces * [1, *[multiple] * 4]
                if isinstance(earlier := sums.get(kind), Cubics):
                    pieces[:, 1:] += earlier.pieces[:, 1:]
                sums[kind] = Cubics(value.key, value.x, pieces)
                continue
            kind = value.key if isinstance(value, Cases) else value if isinstance(value, Sql) else float
            term = value if multiple == 1 else self.apply(Op.MULTIPLY, multiple, value)
            sums[kind] = self.apply(Op.ADD, sums[kind], term) if kind in sums else term
        return total(list(map(self.written, sums.values())))

    def _write(self, value: Value) -> Operand:
        if isinstance(value, Cases):
            return sql(self._dialect.real, value.key.choose(value.values.tolist()))
        return sql(self._dialect.real, value.written()) if isinstance(value, Cubics) else value

    def _feed(self, feed: Feed) -> Value:
        known, column = self._inputs[feed.column], Field(feed.column)
        if known.type == "text":
            text = self._text(feed.column)
            return text.test(feed.test, feed.argument) if feed.test else text.levels()
        if known.type == "boolean":
            words = sorted(TRUTHS)
            key = Key(sql("lower({0})", sql(self._dialect.text, column)), words)
            return Cases(key, np.array([*map(TRUTHS.get, words), np.nan, np.nan]))
        value = sql(self._dialect.days if known.type == "date" else self._dialect.number, column)
        for code in missing_values(known.type, known.spelling):
            value = sql("NULLIF({0}, {1})", value, code)
        return value


def _folded(op: Op, operands: Sequence[Value], constants: np.ndarray) -> Value | None:
    """The program's own result, if the operands are constants or the cases of one key."""
    keys = {each.key for each in operands if isinstance(each, Cases)}
    if len(keys) > 1 or not all(isinstance(each, float | Cases) for each in operands):
        return None
    key = keys.pop() if keys else None
    registers = np.zeros((4, len(key.labels) + 2 if key else 1))
    for register, operand in zip(registers, operands):
        register[:] = operand.values if isinstance(operand, Cases) else cast(float, operand)
    run(np.array([[op, 0, 1, 2, 0, len(constants)]], np.int64), constants, registers, registers.shape[1])
    return Cases(key, registers[3]) if key else registers[3].item()


def _clip(a: Operand, low: Operand, high: Operand) -> Operand:
    if low != -np.inf:
        a = sql("(CASE {0} < {1} WHEN TRUE THEN {1} WHEN FALSE THEN {0} END)", a, low)
    return (
        a if high == np.inf else sql("(CASE {0} > {1} WHEN TRUE THEN {1} WHEN FALSE THEN {0} END)", a, high)
    )


def _bump(a: Sql, b: Sql, a_centre: float, a_scale: float, b_centre: float, b_scale: float) -> Sql:
    """Postgres takes an underflow for an error, so the distance is capped."""
    distance = sql("(power({0}, 2) + power({1}, 2))", (a - a_centre) * a_scale, (b - b_centre) * b_scale)
    return sql("(CASE WHEN {0} > 72 THEN 0 ELSE exp({0} / -2) END)", distance)


def _round(a: Sql, unit: float) -> Sql:
    count = floor(a * unit)
    down, up = count / unit, sql("ceil({0})", a * unit) / unit
    is_even = "{0} = 2 * floor({0} / 2)"
    template = f"(CASE WHEN {{1}} < {{2}} OR ({{1}} = {{2}} AND {is_even}) THEN {{3}} ELSE {{4}} END)"
    return sql(template, count, a - down, up - a, down, up)


def _months(days: Sql) -> Sql:
    """The arithmetic of the program's MONTHS, which needs no engine's calendar."""
    day = floor(days) + 719_468.0
    centuries = floor((4.0 * day + 3.0) / 146_097.0)
    day += centuries - floor(centuries / 4.0)
    year = floor((4.0 * day + 3.0) / 1461.0)
    return 12.0 * year + floor((5.0 * (day - floor(1461.0 * year / 4.0)) + 2.0) / 153.0) + 2.0


_FUNCTIONS: dict[Op, Callable] = {
    Op.DIVIDE: divide,
    Op.POWER: power,
    Op.MODULO: lambda a, b: a - b * floor(divide(a, b)),
    Op.LOG: log,
    Op.LOG1P: lambda a: log(a + 1.0),
    Op.EXP: exp,
    Op.CLIP: _clip,
    Op.BUMP: _bump,
    Op.ROUND: _round,
    Op.MONTHS: _months,
}
