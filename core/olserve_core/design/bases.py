"""The formula functions that make several columns: polynomials and natural splines, equal to R's."""

import numpy as np

from olserve_core.design.arguments import flag, function, real, whole
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.operators import members
from olserve_core.design.program import Op
from olserve_core.design.spatial import DEFAULT_BUMPS
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_BASIS_COLUMNS, MAX_DEGREE

_SIZE_ARGUMENTS = {
    "poly": (1, "degree", 1, MAX_DEGREE),
    "ns": (1, "df", 1, MAX_BASIS_COLUMNS),
    "spatial": (2, "k", DEFAULT_BUMPS, MAX_BASIS_COLUMNS),
}
"""Each one's position, name, default and limit."""


def written_size(node: Node) -> int:
    """The columns that a call to a basis asks for, and 1 for any other variable."""
    if not (isinstance(node, Call) and node.function in _SIZE_ARGUMENTS):
        return 1
    position, name, default, most = _SIZE_ARGUMENTS[node.function]
    keywords = dict(node.keywords)
    if "knots" in keywords:
        return len(members(keywords["knots"])) + 1
    size = node.arguments[position] if position < len(node.arguments) else keywords.get(name)
    return default if size is None else whole(size, 1, most)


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


@function("poly")
def _poly(
    compiler: Compiler, call: Call, /, x: Node, degree: Node | None = None, raw: Node | None = None
) -> Basis:
    step, top = compiler.number(x), written_size(call)
    emit, constant = compiler.emit, compiler.constant
    if flag(raw, False):
        return Basis((step, *(emit(Op.POWER, step, constant(power)) for power in range(2, top + 1))))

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
    return Basis(tuple(steps[2:]))


@function("ns")
def _natural_spline(
    compiler: Compiler, call: Call, /, x: Node, df: Node | None = None, knots: Node | None = None
) -> Basis:
    step = compiler.number(x)

    def learn() -> np.ndarray:
        values = compiler.sample(x, step)[0]
        low, high = values.min(), values.max()
        if low == high:
            raise call.error("invalid_value", f"{x.text} is constant, so it has no spline.")
        if knots is None:
            inner = np.quantile(
                values, np.linspace(0, 1, 1 + (1 if df is None else whole(df, 1, MAX_BASIS_COLUMNS)))
            )
            inner = inner[(low < inner) & (inner < high)]  # a knot on the boundary adds nothing
        else:
            inner = np.sort([real(item) for item in members(knots)])
            if len(inner) > MAX_BASIS_COLUMNS or not ((low < inner) & (inner < high)).all():
                message = f"give up to {MAX_BASIS_COLUMNS} knots, between {low:g} and {high:g}."
                raise knots.error("invalid_value", message)
        return np.concatenate([[low], inner, [high]])

    breaks, pieces = _spline_pieces(compiler.learn_numbers(call, learn))
    piece = compiler.emit(Op.INTERVAL, step, constants=breaks)
    origins = np.concatenate([breaks[:1], breaks])
    return Basis(
        tuple(
            compiler.emit(Op.CUBIC, step, piece, constants=np.column_stack([origins, column]))
            for column in pieces
        )
    )


def _spline_pieces(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct knots, and each column's cubics (columns × pieces × 4) about the pieces' left ends.

    The columns are the B-splines after the first, combined to have no curvature at the boundary knots. The
    first and last pieces are the straight lines beyond those.
    """
    breaks, t = np.unique(knots), np.pad(knots, 3, mode="edge")
    left = breaks[:-1]
    splines = np.zeros((len(t) - 1, len(left), 4))
    splines[np.searchsorted(t, left, side="right") - 1, np.arange(len(left)), 0] = 1
    for order in range(1, 4):
        widths = t[order:] - t[:-order]
        ramp = (left - t[:-order, None])[:, :, None] * splines + np.roll(splines, 1, axis=2)
        ramp /= np.where(widths > 0, widths, np.inf)[:, None, None]
        splines = ramp[:-1] + splines[1:] - ramp[1:]
    splines, h = splines[1:], breaks[-1] - breaks[-2]
    curvature = np.column_stack([2 * splines[:, 0, 2], splines[:, -1] @ [0, 0, 2, 6 * h]])
    curvature[np.abs(curvature) < 1e-12 * np.abs(curvature).max(axis=0)] = 0  # a zero's sign picks the basis
    inside = np.tensordot(np.linalg.qr(curvature, mode="complete")[0][:, 2:].T, splines, 1)
    after = inside[:, -1] @ np.array([[1, h, h * h, h**3], [0, 1, 2 * h, 3 * h * h], [0] * 4, [0] * 4]).T
    return breaks, np.concatenate([inside[:, :1] * [1, 1, 0, 0], inside, after[:, None]], axis=1)
