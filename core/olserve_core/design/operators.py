"""Arithmetic, comparison and logic, with R's treatment of missing values."""

import json
from functools import reduce
from typing import Any

import numpy as np

from olserve_core.design.arguments import constant_of, members
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.factors import makes_factor, spelled_as
from olserve_core.design.program import Op
from olserve_core.design.vectors import is_vector, numbers
from olserve_core.errors import InputError
from olserve_core.formula import Call, Chain, Literal, Name, Node
from olserve_core.spellings import ColumnType, Spelling, read_cell

_ARITHMETIC = {
    "+": Op.ADD,
    "-": Op.SUBTRACT,
    "*": Op.MULTIPLY,
    "/": Op.DIVIDE,
    "^": Op.POWER,
    "%%": Op.MODULO,
}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def compile_chain(compiler: Compiler, node: Chain) -> Value:
    operator, operand = node.rest[0]
    if operator in _MIRRORED:
        return Value("boolean", compare(compiler, node.first, operator, operand))
    if operator == "%in%" and len(node.rest) == 1:
        return Value("boolean", _membership(compiler, node.first, operand))
    if operator == ":":
        message = "here ':' only makes a range, as in x %in% 1:5. To cross factors, use interaction()."
        raise operand.error("invalid_formula", message)
    if operator in ("&", "|"):
        steps = [truth(compiler, part) for part in (node.first, *(operand for _, operand in node.rest))]
        if operator == "&":
            return Value("boolean", reduce(lambda a, b: compiler.emit(Op.AND, a, b), steps))
        return Value("boolean", reduce(lambda a, b: _either(compiler, a, b), steps))
    step, is_date = compiler.number(node.first), compiler.type_of(node.first) == "date"
    for operator, operand in node.rest:
        if operator == "%/%":
            step = compiler.emit(Op.FLOOR, compiler.emit(Op.DIVIDE, step, compiler.number(operand)))
        elif operator in _ARITHMETIC:
            step = compiler.emit(_ARITHMETIC[operator], step, compiler.number(operand))
        else:
            raise operand.error("invalid_formula", f"'{operator}' has no meaning inside an expression here.")
        is_date = operator in "+-" and is_date != (compiler.type_of(operand) == "date")
    return Value("date" if is_date else "number", step)


def truth(compiler: Compiler, node: Node) -> int:
    """The step of a condition. A number is true unless it is 0."""
    step = compiler.number(node)
    if compiler.type_of(node) == "boolean":
        return step
    return negate(compiler, compiler.emit(Op.EQUAL, step, compiler.constant(0)))


def negate(compiler: Compiler, step: int) -> int:
    return compiler.emit(Op.SUBTRACT, compiler.constant(1), step)


def literal_as(compiler: Compiler, literal: Literal, beside: Node) -> float | str | None:
    """A literal read as a cell of the column that it meets, so that `day > "2024-06-01"` compares dates."""
    kind: ColumnType = compiler.type_of(beside)
    spelling = compiler.input(beside).spelling if isinstance(beside, Name) else Spelling()
    if isinstance(literal.value, str) and spelling.merged:
        return read_cell(literal.value, kind, spelling) or literal.value
    if isinstance(literal.value, str) == (kind == "text") or literal.value is None:
        return literal.value
    try:
        return read_cell(literal.value, kind, spelling)
    except InputError as error:
        raise literal.error("wrong_type", f"{beside.text} holds {kind} values. {error.message}") from None


def _comparand(compiler: Compiler, literal: Literal, beside: Node) -> float | str | None:
    """As `literal_as`, and so that `factor(lift) == "Yes"` holds wherever `lift == "Yes"` does."""
    given = literal_as(compiler, literal, beside)
    if isinstance(given, str) and makes_factor(beside):
        return spelled_as(compiler, given, beside, compiler.value(beside).levels)
    return given


def _membership(compiler: Compiler, left: Node, right: Node) -> int:
    """Constants are looked up all at once, as a list of ids can be thousands long."""
    is_text = compiler.type_of(left) == "text"
    listed, matches = set[Any](), []
    for item in members(right):
        if not is_text and (ends := _whole_range(item)):
            matches.append(_among_whole_numbers(compiler, compiler.number(left), *ends))
        elif is_vector(item):
            written = (Literal(item.text, item.position, 1, x) for x in numbers(compiler, item).tolist())
            listed.update(literal_as(compiler, number, left) for number in written)
        elif isinstance(item, Literal) and (given := _comparand(compiler, item, left)) is not None:
            listed.add(given)
        else:
            matches.append(compare(compiler, left, "==", item))
    if listed and is_text:
        matches.append(compiler.test(left, "in", json.dumps(sorted(listed))))
    elif listed:
        place = compiler.emit(Op.MATCH, compiler.number(left), constants=sorted(listed))
        matches.append(compiler.emit(Op.LESS, place, compiler.constant(len(listed))))
    found = reduce(lambda a, b: _either(compiler, a, b), matches, compiler.constant(0))
    return compiler.emit(Op.FILL, found, compiler.constant(0))


def _whole_range(node: Node) -> list[float] | None:
    """The ends of a range such as `72:80`, the lower first. Testing those needs no list, however long."""
    match node:
        case Call(function="(", arguments=(inner,)):
            return _whole_range(inner)
        case Chain(first=start, rest=((":", stop),)):
            ends = [end for end in map(constant_of, (start, stop)) if end is not None and end.is_integer()]
            return sorted(ends) if len(ends) == 2 else None
    return None


def _among_whole_numbers(compiler: Compiler, step: int, low: float, high: float) -> int:
    inside = compiler.emit(Op.CLIP, step, compiler.constant(low), compiler.constant(high))
    return compiler.emit(Op.EQUAL, step, compiler.emit(Op.FLOOR, inside))


def _either(compiler: Compiler, a: int, b: int) -> int:
    return negate(compiler, compiler.emit(Op.AND, negate(compiler, a), negate(compiler, b)))


def _ranks(compiler: Compiler, ordered: Node, literal: Literal, level: str) -> tuple[int, int]:
    """The steps of an ordered factor and of one of its levels, as places in that order."""
    value = compiler.value(ordered)
    if level not in value.levels:
        raise literal.error("unknown_level", f"{ordered.text} has no level {literal.text}.")
    return compiler.lookup(value.step, range(len(value.levels))), compiler.constant(value.levels.index(level))


def compare(compiler: Compiler, left: Node, operator: str, right: Node) -> int:
    if isinstance(left, Literal) and not isinstance(right, Literal):
        left, operator, right = right, _MIRRORED[operator], left
    if isinstance(right, Literal):
        given = _comparand(compiler, right, left)
        if given is None:
            raise right.error("invalid_formula", "nothing compares with a missing value. Use is.na().")
        if not isinstance(given, str):
            a, b = compiler.number(left), compiler.constant(float(given))
        elif operator in ("==", "!=") or isinstance(left, Name) or compiler.value(left).contrasts != "poly":
            return compiler.test(left, operator, given)
        else:
            a, b = _ranks(compiler, left, right, given)
    elif compiler.type_of(left) == compiler.type_of(right) == "text":
        values = compiler.value(left), compiler.value(right)
        rank = {level: number for number, level in enumerate(sorted({*values[0].levels, *values[1].levels}))}
        a, b = (compiler.lookup(v.step, np.array([rank[level] for level in v.levels])) for v in values)
    else:
        a, b = compiler.number(left), compiler.number(right)
    if operator in (">", "<="):
        a, b = b, a
    step = compiler.emit(Op.EQUAL if operator in ("==", "!=") else Op.LESS, a, b)
    return negate(compiler, step) if operator in ("!=", "<=", ">=") else step
