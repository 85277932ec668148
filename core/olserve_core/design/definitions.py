"""The formula functions that are defined in the formula language itself, and so need no op of their own."""

from functools import cache

from olserve_core.design.arguments import function
from olserve_core.design.compiler import Compiler, Value
from olserve_core.formula import Call, Name, Node, parse_expression
from olserve_core.formula.names import rewrite

_DEFINITIONS = {
    "ceiling": "-floor(-x)",
    "log2": "log(x, 2)",
    "sign": "(x > 0) - (x < 0)",
    "trunc": "sign(x) * floor(abs(x))",
    "tan": "sin(x) / cos(x)",
    "asin": "2 * atan(x / (1 + sqrt((1 - x) * (1 + x))))",
    "acos": "4 * atan(sqrt(1 - x) / (sqrt(2) + sqrt(1 + x)))",
    "expm1": "ifelse(abs(x) < 1e-3, x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4))), exp(x) - 1)",
    "sinh": "(expm1(x) - expm1(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "tanh": "-sign(x) * expm1(-2 * abs(x)) / (2 + expm1(-2 * abs(x)))",
    "asinh": "sign(x) * log1p(abs(x) + x^2 / (1 + sqrt(1 + x^2)))",
    "acosh": "log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))",
    "atanh": "(log1p(x) - log1p(-x)) / 2",
    "qlogis": "log(x) - log1p(-x)",
    "plogis": "1 / (1 + exp(-x))",
    "as.logical": "x != 0",
    "is.finite": "!is.na(x - x)",
}
"""Each is written so that it loses no digits near 0, as `log(x + sqrt(x^2 + 1))` would."""


@function(*_DEFINITIONS)
def _defined(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return _expand(compiler, _DEFINITIONS[call.function], x=x)


@function("as.integer")
def _as_integer(compiler: Compiler, call: Call, /, x: Node) -> Value:
    return _expand(compiler, "trunc(x)", x=Call.around("as.numeric", x))


@function("xor")
def _exclusive_or(compiler: Compiler, call: Call, /, x: Node, y: Node) -> Value:
    return _expand(compiler, "(x != 0) != (y != 0)", x=x, y=y)


def _expand(compiler: Compiler, definition: str, **arguments: Node) -> Value:
    values = {name: Value("number", compiler.number(node)) for name, node in arguments.items()}
    return compiler.substitute(_parsed(definition), values)


@cache
def _parsed(definition: str) -> Node:
    """Each parameter becomes a call without arguments, so that nothing takes it for a column."""
    return rewrite(
        parse_expression(definition),
        lambda part: Call(part.text, 1, 1, part.text, ()) if isinstance(part, Name) else part,
    )
