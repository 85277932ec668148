"""Reading a hypothesis, such as "`zone[b]` - 2 * area = 10", as a linear equation in the coefficients."""

import re
from collections.abc import Collection
from math import isfinite

from olserve_core.design.arguments import constant_of
from olserve_core.errors import FormulaError, InputError, did_you_mean
from olserve_core.formula import Call, Chain, Name, Node, parse_expression, quote

type Equation = dict[str | None, float]
"""Each named coefficient's multiple, and the constant under None. Their sum is 0 under the hypothesis."""

_QUOTED = r"`(?:[^`\\]|\\.)+`"
_LEVEL = r"(?<![\w.])[\w.]++\[[^\]]{0,200}\]"


def equation_of(text: str, names: Collection[str]) -> Equation:
    """The left side less the right, which is 0 if it is left out."""
    try:
        node = parse_expression(_as_expression(text, names))
    except FormulaError:
        raise _invalid(
            text, "is not an equation such as 'area = 60' or '`zone[b]` - `zone[c]` = 0'"
        ) from None
    match node:
        case Chain(first=left, rest=(("==", right),)):
            equation = _sum(_linear(left, text, names), _linear(right, text, names), -1)
        case _:
            equation = _linear(node, text, names)
    if not all(map(isfinite, equation.values())):
        raise _invalid(text, "has a number that is not finite")
    if not any(multiple for name, multiple in equation.items() if name is not None):
        raise _invalid(text, "involves no coefficient")
    return {name: multiple for name, multiple in equation.items() if multiple}


def _as_expression(text: str, names: Collection[str]) -> str:
    """With each coefficient's name in back-quotes, and the equals sign as R's."""
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    known = "|".join(map(re.escape, present)) or "(?!)"
    pattern = rf"(?P<name>(?<![\w.])(?:{known})(?![\w.\[(:])|{_LEVEL})|{_QUOTED}|(?P<equals>(?<![<>!])==?)"

    def rewrite(match: re.Match[str]) -> str:
        return quote(match[0]) if match["name"] else "==" if match["equals"] else match[0]

    return re.sub(pattern, rewrite, text)


def _linear(node: Node, text: str, names: Collection[str]) -> Equation:
    if not node.columns and (constant := constant_of(node)) is not None:
        return {None: float(constant)}
    match node:
        case Name(name=name) if name in names:
            return {name: 1.0}
        case _ if node.text in names:
            return {node.text: 1.0}
        case Name(name=name):
            hint = did_you_mean(name, names) + " A reference level has none: it is 0." * name.endswith("]")
            raise InputError("unknown_term", f"The model has no coefficient '{name[:200]}'.{hint}")
        case Call(function="(" | "+" | "-" as sign, arguments=(inner,)):
            return _sum({}, _linear(inner, text, names), -1 if sign == "-" else 1)
        case Chain(first=first, rest=rest) if all(operator in ("+", "-", "*", "/") for operator, _ in rest):
            result = _linear(first, text, names)
            for operator, operand in rest:
                result = _apply(operator, result, _linear(operand, text, names), text)
            return result
    raise _invalid(text, "is not a sum of the model's coefficients, each times a number")


def _apply(operator: str, left: Equation, right: Equation, text: str) -> Equation:
    if operator in "+-":
        return _sum(left, right, -1 if operator == "-" else 1)
    if operator == "*" and left.keys() == {None}:
        return _sum({}, right, left[None])
    if right.keys() != {None} or (operator == "/" and not right[None]):
        raise _invalid(text, "is not linear: a coefficient can only be multiplied or divided by a number")
    return _sum({}, left, right[None] if operator == "*" else 1 / right[None])


def _sum(left: Equation, right: Equation, multiple: float) -> Equation:
    return {name: left.get(name, 0) + multiple * right.get(name, 0) for name in left | right}


def _invalid(text: str, fault: str) -> InputError:
    return InputError("invalid_hypothesis", f"'{text[:200]}' {fault}.")
