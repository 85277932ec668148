"""Matching a call's arguments to a function's parameters, and reading the constant ones."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np

from olserve_core.design.compiler import Basis, Compiler, Value
from olserve_core.formula import Call, Chain, Literal, Name, Node

FUNCTIONS: dict[str, Callable[[Compiler, Call], Value | Basis]] = {}


def function[F: Callable[..., Any]](*names: str, among: dict[str, Any] = FUNCTIONS) -> Callable[[F], F]:
    """Register `f(compiler, call, /, ...)`. Its other parameters are the ones that a formula passes.

    A formula writes `na_rm` as `na.rm`, and `from_` as `from`.
    """

    def register(implementation: F) -> F:
        expected = signature(implementation)
        parameters = [*expected.parameters.values()][2:]
        known = [p.name for p in parameters if p.kind != p.VAR_POSITIONAL]
        usage = ", ".join(
            "..."
            if p.kind == p.VAR_POSITIONAL
            else p.name.rstrip("_").replace("_", ".") + ("" if p.default is p.empty else "=")
            for p in parameters
        )

        def apply(compiler: Compiler, call: Call) -> Any:
            keywords = {full_name(key, known): value for key, value in call.keywords}
            try:
                expected.bind(compiler, call, *call.arguments, **keywords)
                fits = len(keywords) == len(call.keywords)
            except TypeError:
                fits = False
            if not fits:
                raise call.error("invalid_formula", f"the arguments do not fit {call.function}({usage}).")
            return implementation(compiler, call, *call.arguments, **keywords)

        among.update(dict.fromkeys(names, apply))
        return implementation

    return register


def full_name(keyword: str, parameters: Sequence[str]) -> str:
    """As in R, a keyword may be cut short, while only one parameter starts with it."""
    keyword = keyword.replace(".", "_")
    matches = [name for name in parameters if name.startswith(keyword)]
    return matches[0] if len(matches) == 1 else keyword


def constant_of(node: Node) -> float | None:
    """The value of a written number or fraction, perhaps signed or in brackets."""
    match node:
        case Literal(value=int(number) | float(number)):
            return float(number)
        case Call(function="(" | "+" | "-", arguments=(inner,)):
            value = constant_of(inner)
            return -value if value is not None and node.function == "-" else value
        case Chain(first=top, rest=(("/", bottom),)):
            numerator, denominator = constant_of(top), constant_of(bottom)
            return numerator / denominator if numerator is not None and denominator else None
    return None


def real(node: Node) -> float:
    value = constant_of(node)
    if value is None or not np.isfinite(value):
        raise node.error("invalid_formula", f"a plain number is needed here, not {node.text}.")
    return value


def whole(node: Node, low: int, high: int) -> int:
    value = real(node)
    if not (value.is_integer() and low <= value <= high):
        raise node.error("invalid_formula", f"a whole number from {low} to {high:,} is needed here.")
    return int(value)


def is_flag(node: Node) -> bool:
    return isinstance(node, Literal | Name) and node.text in ("TRUE", "FALSE", "T", "F")


def flag(node: Node | None, default: bool) -> bool:
    if node is None:
        return default
    if not is_flag(node):
        raise node.error("invalid_formula", f"TRUE or FALSE is needed here, not {node.text}.")
    return node.text.startswith("T")


def quoted(node: Node) -> str:
    if not (isinstance(node, Literal) and isinstance(node.value, str)):
        raise node.error("invalid_formula", f"quoted text is needed here, not {node.text}.")
    return node.value


def members(node: Node) -> tuple[Node, ...]:
    """The items of `c(...)`, or the one item given bare."""
    if not (isinstance(node, Call) and node.function == "c"):
        return (node,)
    if node.keywords:
        raise node.keywords[0][1].error("invalid_formula", "the items of c() take no names.")
    return tuple(item for argument in node.arguments for item in members(argument))
