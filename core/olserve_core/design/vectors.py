"""Lists of numbers that are the same for every row, such as breaks and knots: `c()`, `1:5`, `quantile()`."""

from collections.abc import Callable

import numpy as np

from olserve_core.design.arguments import FUNCTIONS, constant_of, flag, function, members, whole
from olserve_core.design.compiler import Compiler, Value
from olserve_core.formula import Call, Chain, Node
from olserve_core.limits import MAX_VECTOR_LENGTH

_VECTORS: dict[str, Callable[[Compiler, Call], np.ndarray]] = {}
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_ELEMENTWISE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "(": np.positive,
    "+": np.positive,
    "-": np.negative,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "round": np.round,
}
_SLACK = 1e-10
"""As in R, a sequence reaches an end that rounding makes it miss by this share of a step."""


def is_vector(node: Node) -> bool:
    """Whether an expression is written as a list of numbers."""
    match node:
        case Call(function=name, arguments=(inner,), keywords=()) if name in _ELEMENTWISE:
            return is_vector(inner)
        case Call():
            return node.function in _VECTORS
        case Chain(rest=((":", _),)):
            return True
        case Chain() if all(operator in _OPERATORS for operator, _ in node.rest):
            return is_vector(node.first) or any(is_vector(operand) for _, operand in node.rest)
    return False


def numbers(compiler: Compiler, node: Node) -> np.ndarray:
    """The values of a list, or the one value of a constant. None of them is missing."""
    with np.errstate(all="ignore"):
        values = _listed(compiler, node) if is_vector(node) else np.array([_constant(compiler, node)])
    _check_length(node, len(values))
    if np.isnan(values).any():
        raise node.error("invalid_value", f"{node.text} has a missing or undefined value.")
    return values


def scalar(compiler: Compiler, node: Node) -> float:
    values = numbers(compiler, node)
    if len(values) > 1 or np.isinf(values[0]):
        raise node.error("invalid_formula", f"one finite number is needed here, not {node.text}.")
    return values.item()


def _constant(compiler: Compiler, node: Node) -> float:
    if (written := constant_of(node)) is not None:
        return written
    step = compiler.number(node)
    program = compiler.build([step])
    if program.feeds:
        raise node.error("invalid_formula", f"a constant is needed here, and {node.text} varies by row.")
    return program.execute(np.empty((1, 0)))[program.registers[step], 0]


def _listed(compiler: Compiler, node: Node) -> np.ndarray:
    if isinstance(node, Call):
        if node.function in _VECTORS:
            return _VECTORS[node.function](compiler, node)
        return _ELEMENTWISE[node.function](numbers(compiler, node.arguments[0]))
    assert isinstance(node, Chain)
    if node.rest[0][0] == ":":
        return _sequence(compiler, node, node.first, node.rest[0][1])
    values = numbers(compiler, node.first)
    for operator, operand in node.rest:
        others = numbers(compiler, operand)
        if len(values) != len(others) and 1 not in (len(values), len(others)):
            raise operand.error("invalid_formula", f"the two sides of '{operator}' differ in length.")
        values = _OPERATORS[operator](values, others)
    return values


def _check_length(node: Node, length: float) -> None:
    if not length >= 1:
        raise node.error("invalid_formula", f"{node.text} has no values.")
    if length > MAX_VECTOR_LENGTH:
        raise node.error("formula_too_complex", f"this makes more than {MAX_VECTOR_LENGTH:,} numbers.")


@function("c", among=_VECTORS)
def _combine(compiler: Compiler, call: Call, /, first: Node, *others: Node) -> np.ndarray:
    parts, length = [], 0
    for item in (first, *others):
        parts.append(numbers(compiler, item))
        length += len(parts[-1])
        _check_length(call, length)
    return np.concatenate(parts)


@function("seq", among=_VECTORS)
def _sequence(
    compiler: Compiler,
    call: Node,
    /,
    from_: Node,
    to: Node | None = None,
    by: Node | None = None,
    length_out: Node | None = None,
) -> np.ndarray:
    start = scalar(compiler, from_)
    if length_out is not None:
        count = whole(length_out, 1, MAX_VECTOR_LENGTH)
        if to is None:
            return start + np.arange(count) * (1 if by is None else scalar(compiler, by))
        if by is not None:
            raise by.error("invalid_formula", "seq() takes only two of to, by and length.out.")
        return np.linspace(start, scalar(compiler, to), count)
    start, stop = (1.0, start) if to is None else (start, scalar(compiler, to))
    step = np.copysign(1, stop - start) if by is None else scalar(compiler, by)
    length = np.floor(np.divide(stop - start, step) + _SLACK) + 1
    _check_length(call, length)
    return np.clip(start + np.arange(length) * step, min(start, stop), max(start, stop))


@function("rep", among=_VECTORS)
def _repeat(compiler: Compiler, call: Call, /, x: Node, times: Node) -> np.ndarray:
    values, count = numbers(compiler, x), whole(times, 1, MAX_VECTOR_LENGTH)
    _check_length(call, len(values) * count)
    return np.tile(values, count)


@function("unique", "sort", "rev", among=_VECTORS)
def _rearrange(compiler: Compiler, call: Call, /, x: Node) -> np.ndarray:
    values = numbers(compiler, x)
    if call.function == "unique":
        return np.array([*dict.fromkeys(values.tolist())])
    return np.sort(values) if call.function == "sort" else values[::-1]


@function("range", among=_VECTORS)
def _range(compiler: Compiler, call: Call, /, x: Node, *, na_rm: Node | None = None) -> np.ndarray:
    flag(na_rm, True)
    return range_of(compiler, x)


def range_of(compiler: Compiler, x: Node) -> np.ndarray:
    """The least and the greatest training value."""
    step = compiler.number(x)

    def learn() -> tuple[float, float]:
        values = compiler.sample(x, step)
        return values.min(), values.max()

    return compiler.learn_numbers(Call.around("range", x), learn)


@function("quantile", among=_VECTORS)
def _quantile(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    probs: Node | None = None,
    na_rm: Node | None = None,
    names: Node | None = None,
) -> np.ndarray:
    flag(na_rm, True)
    flag(names, True)
    step = compiler.number(x)
    shares = np.linspace(0, 1, 5) if probs is None else numbers(compiler, probs)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise call.error("invalid_value", "the probs of quantile() must be from 0 to 1.")

    def learn() -> np.ndarray:
        # R's type 7, rounded as R rounds it: a value that ties with a break then falls on the same side.
        values = np.sort(compiler.sample(x, step)[0])
        rank = 1 + (len(values) - 1) * shares
        below, above = values[np.floor(rank).astype(int) - 1], values[np.ceil(rank).astype(int) - 1]
        return np.where(below == above, below, (1 - rank % 1) * below + rank % 1 * above)

    return compiler.learn_numbers(call, learn)


def _in_a_row(compiler: Compiler, call: Call) -> Value:
    """A list where each row needs one value. So it must have only one, as `quantile(x, 0.9)` has."""
    if call.function == "c" and len(items := members(call)) == 1:
        return compiler.value(items[0])
    if call.columns and call.function in ("c", "rep", "unique", "sort", "rev"):
        raise call.error("invalid_formula", f"{call.function}() lists constants, not columns.")
    if call.function != "c" and len(values := numbers(compiler, call)) == 1:
        return Value("number", compiler.constant(values[0]))
    message = f"{call.text} is a list, and each row needs one value. To test membership, use %in%."
    raise call.error("invalid_formula", message)


FUNCTIONS.update(dict.fromkeys(_VECTORS, _in_a_row))
