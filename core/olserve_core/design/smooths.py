"""`s()`: a curve or a surface with a penalty on its roughness.

The penalised columns are scaled so that the penalty is the plain sum of their squared coefficients.
"""

from itertools import pairwise

import numpy as np

from olserve_core.design.arguments import function, whole
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.factors import BOOLEAN_LEVELS
from olserve_core.design.program import Op
from olserve_core.design.spatial import cover
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_BASIS_COLUMNS

_DEFAULT_KNOTS = 10
_DEFAULT_BUMPS = 200
_COARSER = (25, 5, 1)
"""A surface has bumps at three scales, whose counts are k over these."""
_ROWS_PER_BUMP = 5


@function("s")
def _smooth(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    z: Node | None = None,
    k: Node | None = None,
    by: Node | None = None,
    bs: Node | None = None,
) -> Basis:
    if bs is not None and bs.text != '"cr"':
        remedy = f"Use (1 | {x.text})." if bs.text == '"re"' else "Leave out bs."
        raise bs.error("invalid_formula", f'a curve here is a cubic regression spline, "cr". {remedy}')
    size = None if k is None else whole(k, 3, MAX_BASIS_COLUMNS)
    if z is None:
        basis = _curve(compiler, call, x, size or _DEFAULT_KNOTS)
    else:
        basis = _surface(compiler, call, x, z, size or _DEFAULT_BUMPS)
    return basis if by is None else _varying(compiler, call, basis, by)


def _curve(compiler: Compiler, call: Call, x: Node, n_knots: int) -> Basis:
    """A natural cubic spline with knots at quantiles of the distinct values, as mgcv's "cr".

    Its first column is a line, which has no roughness. Every column has a training mean of 0.
    """
    step = compiler.number(x)

    def learn() -> np.ndarray:
        values = np.sort(compiler.sample(x, step)[0])
        distinct = values[np.append(True, values[1:] > values[:-1])]
        if len(distinct) < 3:
            raise call.error("invalid_value", f"a curve needs three values of {x.text}. Use it without s().")
        places = np.linspace(0, len(distinct) - 1, min(n_knots, len(distinct)))
        below = np.minimum(places.astype(np.intp), len(distinct) - 2)
        knots = distinct[below] + (places - below) * (distinct[below + 1] - distinct[below])
        return np.concatenate([knots, _means(knots, values)])

    learned = compiler.learn_numbers(call, learn)
    knots, means = np.split(learned, [(len(learned) + 1) // 2])
    pieces = _pieces(knots)
    pieces[:, :, 0] -= means[:, None]
    piece = compiler.emit(Op.INTERVAL, step, constants=knots)
    origins = np.append(knots[0], knots)
    steps = [
        compiler.emit(Op.CUBIC, step, piece, constants=np.column_stack([origins, each])) for each in pieces
    ]
    return Basis(tuple(steps), penalties=(range(1, len(steps)),), probes=(step,))


def _pieces(knots: np.ndarray) -> np.ndarray:
    """Each column's cubics (columns × pieces × 4) about the pieces' left ends. The outer pieces are lines.

    A natural spline's second derivative is linear between its values g at the inner knots, so its roughness
    ∫f''² is g'Bg for a tridiagonal B. With B = LL', the columns have the rows of L⁻¹ as their g.
    """
    span = knots[-1] - knots[0]
    widths = np.diff(knots) / span
    beside = np.diag(widths[1:-1] / 6, 1)
    roughness = np.diag((widths[:-1] + widths[1:]) / 3) + beside + beside.T
    curvatures = np.pad(np.linalg.inv(np.linalg.cholesky(roughness)), ((0, 0), (1, 1)))
    left, right = curvatures[:, :-1], curvatures[:, 1:]
    slopes = np.cumsum(np.pad(widths * (left + right) / 2, ((0, 0), (1, 0))), axis=1)
    rises = widths * slopes[:, :-1] + widths**2 * (2 * left + right) / 6
    chord = rises.sum(axis=1, keepdims=True)  # taking this line out keeps the columns apart from the first
    values = np.cumsum(np.pad(rises - chord * widths, ((0, 0), (1, 0))), axis=1)
    third = np.pad((right - left) / widths, ((0, 0), (0, 1)))
    curves = np.stack([values, slopes - chord, curvatures / 2, third / 6], axis=2)
    line = np.zeros((1, len(knots), 4))
    line[0, :, 0] = (knots - knots[0]) / span
    line[0, :, 1] = 1
    pieces = np.concatenate([line, curves]) / span ** np.arange(4)
    return np.concatenate([pieces[:, :1] * [1, 1, 0, 0], pieces], axis=1)


def _means(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of the columns over sorted values, from each piece's sums of powers."""
    edges = [0, *np.searchsorted(values, knots[1:-1]), len(values)]
    sums = np.zeros((len(knots) + 1, 4))
    for piece, (start, stop) in enumerate(pairwise(edges), 1):
        offsets = values[start:stop] - knots[piece - 1]
        squares = offsets * offsets
        sums[piece] = len(offsets), offsets.sum(), squares.sum(), np.einsum("i,i->", squares, offsets)
    return np.tensordot(_pieces(knots), sums) / len(values)


def _surface(compiler: Compiler, call: Call, x: Node, z: Node, n_bumps: int) -> Basis:
    """A plane, and Gaussian bumps that are small where the points are dense. Each scale has a penalty."""
    axes = compiler.number(x), compiler.number(z)

    def learn() -> np.ndarray:
        """For each bump: its scale's number, and then its centre and reciprocal width on each axis."""
        points = compiler.sample(call, *axes)
        lower, upper = np.quantile(points, [0.05, 0.95], axis=1)
        spreads = np.where(upper > lower, upper - lower, points.std(axis=1))
        if not (spreads > 0).all():
            raise call.error("invalid_value", f"a surface needs both {x.text} and {z.text} to vary.")
        finest = min(n_bumps, points.shape[1] // _ROWS_PER_BUMP)
        bumps = []
        for scale, count in enumerate(sorted({max(finest // each, 2) for each in _COARSER})):
            centres, gaps = cover(points / spreads[:, None], count)
            for centre, gap in zip(centres * spreads, gaps):
                bumps.append([scale, *np.column_stack([centre, 1 / (gap * spreads)]).ravel()])
        return np.ravel(bumps)

    bumps = compiler.learn_numbers(call, learn).reshape(-1, 5)
    steps = [*axes, *(compiler.emit(Op.BUMP, *axes, constants=bump[1:]) for bump in bumps)]
    edges = len(axes) + np.searchsorted(bumps[:, 0], np.arange(bumps[-1, 0] + 2))
    return Basis(
        tuple(steps), penalties=tuple(range(*pair) for pair in pairwise(edges.tolist())), probes=axes
    )


def _varying(compiler: Compiler, call: Call, basis: Basis, by: Node) -> Basis:
    """One smooth for each level of a factor, or else a smooth that is the slope of a number."""
    value = compiler.value(by)
    if value.type in ("number", "date"):
        steps = (value.step, *(compiler.emit(Op.MULTIPLY, step, value.step) for step in basis.steps))
        penalties = tuple(range(block.start + 1, block.stop + 1) for block in basis.penalties)
        return Basis(steps, penalties=penalties, probes=(*basis.probes, value.step))
    n_levels = len(value.levels or BOOLEAN_LEVELS)
    size = len(basis.steps)
    if n_levels * size > 10 * MAX_BASIS_COLUMNS:
        message = f"{call.text} makes {n_levels:,} smooths, which is too many. Merge rare levels with pool()."
        raise by.error("too_many_coefficients", message)
    indicators = [compiler.lookup(value.step, row) for row in np.eye(n_levels)]
    steps = tuple(compiler.emit(Op.MULTIPLY, step, each) for each in indicators for step in basis.steps)
    starts = range(0, len(steps), size)
    penalties = tuple(range(at + block.start, at + block.stop) for at in starts for block in basis.penalties)
    return Basis(steps, penalties=penalties, probes=(*basis.probes, value.step))
