"""The formula functions that make several columns from polynomials, equal to R's, or by listing them."""

from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from olserve_core.design.arguments import constant_of, flag, full_name, function, is_flag, members, whole
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.program import Op
from olserve_core.design.spatial import DEFAULT_BUMPS
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_BASIS_COLUMNS, MAX_DEGREE

_SIZE_ARGUMENTS = {"ns": (1, "df", 1), "bs": (1, "df", 1), "spatial": (2, "k", DEFAULT_BUMPS)}
"""Each one's position, name and default."""


def written_size(node: Node) -> int:
    """The columns that a call to a basis asks for, as far as its text tells, and 1 for any other variable."""
    if isinstance(node, Call) and node.function in ("poly", "polym"):
        variables, degree, _ = _poly_arguments(node)
        return comb(len(variables) + degree, degree) - 1
    if not (isinstance(node, Call) and node.function in _SIZE_ARGUMENTS):
        return 1
    position, name, default = _SIZE_ARGUMENTS[node.function]
    keywords = dict(node.keywords)
    if "knots" in keywords:
        return len(members(keywords["knots"])) + 1
    size = node.arguments[position] if position < len(node.arguments) else keywords.get(name)
    return default if size is None else whole(size, 1, MAX_BASIS_COLUMNS)


def recurrence(values: np.ndarray, weights: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The polynomials p that are orthonormal over weighted values, as the a and b of
    b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1], with p[0] = 1 / b[0].

    There is one a for each degree reached, which is fewer than asked when the distinct values run out.
    """
    centre = np.average(values, weights=weights)
    centred, a, b = values - centre, [], [np.sqrt(weights.sum())]
    earlier = np.empty((degree + 1, len(values)))
    earlier[0] = np.sqrt(weights) / b[0]
    for k in range(degree):
        following = centred * earlier[k]
        shares = earlier[: k + 1] @ following
        following -= shares @ earlier[: k + 1]
        a.append(shares[k] + centre)
        b.append(np.linalg.norm(following))
        if not b[-1] > 1e-10 * b[1]:
            return np.array(a), np.array([*b[:-1], 0.0])
        earlier[k + 1] = following / b[-1]
    return np.array(a), np.array(b)


@function("cbind")
def _side_by_side(compiler: Compiler, call: Call, /, x: Node, *others: Node) -> Basis:
    columns = {node.text: compiler.number(node) for node in (x, *others)}
    return Basis(tuple(columns.values()), tuple(columns))


def _poly_arguments(call: Call) -> tuple[list[Node], int, bool]:
    """The variables, the degree and `raw`. Without their keywords, those two follow the variables."""
    keywords = {full_name(key, ("x", "degree", "raw")): value for key, value in call.keywords}
    given = [*([keywords["x"]] if "x" in keywords else []), *call.arguments]
    raw = keywords.get("raw")
    if raw is None and len(given) > 2 and is_flag(given[-1]) and constant_of(given[-2]) is not None:
        raw = given.pop()
    degree = keywords.get("degree")
    if degree is None and len(given) > 1 and constant_of(given[-1]) is not None:
        degree = given.pop()
    if len(given) == 1 and isinstance(given[0], Call) and given[0].function == "cbind":
        given = list(given[0].arguments)
    return given, 1 if degree is None else whole(degree, 1, MAX_DEGREE), flag(raw, False)


@function("poly", "polym")
def _poly(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    *others: Node,
    degree: Node | None = None,
    raw: Node | None = None,
) -> Basis:
    variables, top, is_raw = _poly_arguments(call)
    if len(variables) == 1:
        return Basis(_polynomials(compiler, call, variables[0], top, is_raw))
    if not 0 < written_size(call) <= MAX_BASIS_COLUMNS:
        raise call.error("formula_too_complex", f"a polynomial has from 1 to {MAX_BASIS_COLUMNS} columns.")
    bases = [
        _polynomials(compiler, replace(call, text=f"poly({node.text}, {top})"), node, top, is_raw)
        for node in variables
    ]
    # Each product's degree in every variable. The first variable's varies fastest, as in R.
    products = [
        np.bincount(chosen, minlength=len(variables)).tolist()
        for total in range(1, top + 1)
        for chosen in combinations_with_replacement(range(len(variables)), total)
    ]
    products.sort(key=lambda degrees: degrees[::-1])
    steps = []
    for degrees in products:
        parts = [basis[power - 1] for basis, power in zip(bases, degrees) if power]
        steps.append(reduce(lambda a, b: compiler.emit(Op.MULTIPLY, a, b), parts))
    return Basis(tuple(steps), tuple(".".join(map(str, degrees)) for degrees in products))


def _polynomials(compiler: Compiler, call: Call, x: Node, top: int, is_raw: bool) -> tuple[int, ...]:
    """The steps of the degrees from 1 to `top`."""
    step = compiler.number(x)
    emit, constant = compiler.emit, compiler.constant
    if is_raw:
        return step, *(emit(Op.POWER, step, constant(power)) for power in range(2, top + 1))

    def learn() -> np.ndarray:
        values = compiler.sample(x, step)[0]
        a, b = recurrence(values, np.ones(len(values)), top)
        if not b[-1] > 0 or values.min() == values.max():
            raise call.error(
                "invalid_value", f"degree {top} needs more than {top} distinct values of {x.text}."
            )
        return np.concatenate([a, b])

    a, b = np.split(compiler.learn_numbers(call, learn), [top])
    steps = [constant(0), constant(1 / b[0])]
    for k in range(top):
        lead = emit(Op.MULTIPLY, emit(Op.SUBTRACT, step, constant(a[k])), steps[-1])
        rest = emit(Op.SUBTRACT, lead, emit(Op.MULTIPLY, constant(b[k]), steps[-2]))
        steps.append(emit(Op.DIVIDE, rest, constant(b[k + 1])))
    return tuple(steps[2:])
