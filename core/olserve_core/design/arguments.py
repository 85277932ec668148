"""Matching a call's arguments to a function's parameters, and reading the constant ones."""

from collections.abc import Callable
from inspect import signature

from olserve_core.design.compiler import Basis, Compiler, Value
from olserve_core.formula import Call, Chain, Literal, Name, Node

FUNCTIONS: dict[str, Callable[[Compiler, Call], Value | Basis]] = {}

_Function = Callable[..., Value | Basis]


def function(*names: str) -> Callable[[_Function], _Function]:
    """Register `f(compiler, call, /, ...)`. Its other parameters are the ones that a formula passes."""

    def register(implementation: _Function) -> _Function:
        parameters = signature(implementation)
        usage = ", ".join(
            p.name + ("" if p.default is p.empty else "=") for p in [*parameters.parameters.values()][2:]
        )

        def apply(compiler: Compiler, call: Call) -> Value | Basis:
            keywords = dict(call.keywords)
            try:
                parameters.bind(compiler, call, *call.arguments, **keywords)
                fits = len(keywords) == len(call.keywords)
            except TypeError:
                fits = False
            if not fits:
                raise call.error("invalid_formula", f"the arguments do not fit {call.function}({usage}).")
            return implementation(compiler, call, *call.arguments, **keywords)

        FUNCTIONS.update(dict.fromkeys(names, apply))
        return implementation

    return register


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
    if value is None:
        raise node.error("invalid_formula", f"a plain number is needed here, not {node.text}.")
    return value


def whole(node: Node, low: int, high: int) -> int:
    value = real(node)
    if not (value.is_integer() and low <= value <= high):
        raise node.error("invalid_formula", f"a whole number from {low} to {high:,} is needed here.")
    return int(value)


def flag(node: Node | None, default: bool) -> bool:
    match node:
        case None:
            return default
        case Literal(text="TRUE" | "FALSE") | Name(text="T" | "F"):
            return node.text.startswith("T")
    raise node.error("invalid_formula", f"TRUE or FALSE is needed here, not {node.text}.")
