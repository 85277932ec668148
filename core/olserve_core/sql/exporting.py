"""The query that prices a table's rows as a model would."""

from collections.abc import Iterator
from functools import reduce
from operator import mul
from typing import Any

from olserve_core.design.program import Op
from olserve_core.errors import InputError
from olserve_core.model import FittedModel
from olserve_core.sql.dialects import DIALECTS, DialectName
from olserve_core.sql.expressions import Sql, query, sql
from olserve_core.sql.translating import Translator, Value


def to_sql(model: FittedModel, dialect: DialectName, table: str) -> str:
    """One SELECT of the table's rows, with `value` added. Dots in `table` part a schema from its name."""
    if model.estimate.similarities:
        message = 'SQL cannot hold the similarity of an automatic model. Fit it with "interactions": false.'
        raise InputError("not_exportable", message)
    if not all(table.split(".")):
        raise InputError("invalid_request", "table is a name such as listings, or shop.listings.")
    translator = Translator(model.blueprint.learned.inputs, DIALECTS[dialect])
    linear = translator.combination(list(_terms(model, translator)))
    return query(_in_units(model, translator, linear), table, DIALECTS[dialect])


def _terms(model: FittedModel, translator: Translator) -> Iterator[tuple[float, Value]]:
    """The columns keep their shifts, and so the digits that a large mean would take."""
    layout, fit = model.layout, model.estimate
    registers = translator.registers(layout.program)
    shift = fit.moments.shift
    yield 1, float(shift[-1])
    for register, column in layout.dense.tolist():
        value = registers[register]
        if isinstance(value, Sql) and shift[column]:
            value -= float(shift[column])
        else:
            yield 1, float(-fit.coefficients[column] * shift[column])
        yield float(fit.coefficients[column]), value
    for register, offset, first in layout.sparse.tolist():
        stop = next(term.columns.stop for term in layout.terms if first in term.columns)
        effect = translator.apply(Op.LOOKUP, registers[offset], constants=fit.coefficients[first:stop])
        effect = translator.apply(Op.FILL, effect, 0.0)  # at the reference level
        yield (
            1,
            effect
            if registers[register] == 1
            else translator.apply(Op.MULTIPLY, registers[register], effect),
        )
    for variable in layout.variables:
        if variable.levels:  # so that an unseen level makes the sum NULL
            yield from ((0.0, registers[layout.program.registers[step]]) for step in variable.steps)
    if layout.offset is not None:
        yield 1, registers[layout.offset]


def _in_units(model: FittedModel, translator: Translator, linear: Sql) -> Sql:
    """The response's own inverse does the work, on an expression in place of an array."""
    inverse = model.inverse
    if divisor := inverse.divisor:
        registers = translator.registers(divisor.program)
        product: Any = reduce(mul, (translator.written(registers[each]) for each in divisor.registers))
        inverse = inverse.given(sql("NULLIF({0}, 0)", product))  # type: ignore[arg-type]
    value: Any = linear
    for undo, never_negative in inverse.steps:
        if never_negative:
            value = sql("(CASE WHEN {0} >= 0 THEN {0} END)", value)
        value = undo(value)
    return value
