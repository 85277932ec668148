"""The formula functions that put numbers into intervals, with R's breaks and labels."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from olserve_core.design.arguments import flag, function, is_flag, whole
from olserve_core.design.compiler import Compiler, Value
from olserve_core.design.factors import relabelled
from olserve_core.design.program import Op
from olserve_core.design.vectors import numbers, range_of
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_VECTOR_LENGTH

_MOST_DIGITS = 17


@function("cut")
def _cut(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    breaks: Node,
    labels: Node | None = None,
    include_lowest: Node | None = None,
    right: Node | None = None,
    dig_lab: Node | None = None,
    ordered_result: Node | None = None,
) -> Value:
    if compiler.type_of(x) == "date":
        message = "cut() takes numbers. For periods, write factor(year(d)) or interaction(month(d), year(d))."
        raise x.error("wrong_type", message)
    edges = _edges(compiler, x, breaks)
    closed_right, closed_ends = flag(right, True), flag(include_lowest, False)
    step = _interval_numbers(compiler, compiler.number(x), edges, closed_right, closed_ends)
    digits = 3 if dig_lab is None else whole(dig_lab, 1, _MOST_DIGITS)
    value = Value("text", step, _names(edges, digits, closed_right, closed_ends))
    if labels is not None and is_flag(labels) and not flag(labels, True):
        return Value("number", compiler.emit(Op.ADD, step, compiler.constant(1)))
    if labels is not None:
        value = relabelled(compiler, value, labels)
    return replace(value, contrasts="poly") if flag(ordered_result, False) else value


@function("findInterval")
def _find_interval(compiler: Compiler, call: Call, /, x: Node, vec: Node) -> Value:
    step, edges = compiler.number(x), numbers(compiler, vec)
    if (edges[1:] < edges[:-1]).any():
        raise vec.error("invalid_value", f"{vec.text} must be in increasing order.")
    count = compiler.emit(Op.INTERVAL, step, constants=edges)
    return Value("number", compiler.emit(Op.CHOOSE, step, count, count))  # missing where x is


def _edges(compiler: Compiler, x: Node, breaks: Node) -> np.ndarray:
    """The breaks in order. One number is a count of equal intervals, with the outer two 0.1% wider."""
    edges = np.sort(numbers(compiler, breaks))
    if len(edges) == 1:
        if not 2 <= edges[0] < MAX_VECTOR_LENGTH:
            message = (
                f"give a count of intervals, from 2 and under {MAX_VECTOR_LENGTH:,}, or a list of breaks."
            )
            raise breaks.error("invalid_formula", message)
        low, high = range_of(compiler, x)
        if low == high:
            raise x.error("invalid_value", f"{x.text} is constant, so it cannot be cut.")
        edges = np.linspace(low, high, int(edges[0]) + 1)
        edges[[0, -1]] = low - (high - low) / 1000, high + (high - low) / 1000
    if (repeated := edges[1:][edges[1:] == edges[:-1]]).size:
        message = f"the break {repeated[0]:g} is repeated. Use fewer breaks, or unique({breaks.text})."
        raise breaks.error("invalid_value", message)
    return edges


def _interval_numbers(
    compiler: Compiler, step: int, edges: np.ndarray, closed_right: bool, closed_ends: bool
) -> int:
    """Each value's interval, counted from 0, and missing outside them all."""
    order = np.arange(len(edges) - 1)
    if closed_right:  # as intervals that are closed on the left, in a mirror
        step = compiler.emit(Op.SUBTRACT, compiler.constant(0), step)
        edges, order = -edges[::-1], order[::-1]
    passed = compiler.emit(Op.INTERVAL, step, constants=edges)
    if closed_ends:
        passed = compiler.emit(
            Op.SUBTRACT, passed, compiler.emit(Op.EQUAL, step, compiler.constant(edges[-1]))
        )
    return compiler.lookup(passed, [np.nan, *order])


def _names(edges: np.ndarray, least_digits: int, closed_right: bool, closed_ends: bool) -> tuple[str, ...]:
    """Such as `(10,20]`, with as many digits as tell the breaks apart."""
    for digits in range(least_digits, _MOST_DIGITS + 1):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if closed_right else f"[{low},{high})" for low, high in pairwise(texts)]
    if closed_ends:
        end = 0 if closed_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)
