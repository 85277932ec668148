"""The formula functions for regression splines, whose columns equal those of R's `ns` and `bs`."""

from math import comb

import numpy as np

from olserve_core.design.arguments import flag, function, whole
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.program import Op
from olserve_core.design.vectors import numbers
from olserve_core.formula import Call, Node
from olserve_core.limits import MAX_BASIS_COLUMNS, MAX_SPLINE_DEGREE


@function("ns")
def _natural_spline(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    df: Node | None = None,
    knots: Node | None = None,
    intercept: Node | None = None,
    Boundary_knots: Node | None = None,
) -> Basis:
    """The cubic B-splines, combined to have no curvature at the boundary knots, and straight beyond them."""
    has_intercept = flag(intercept, False)
    all_knots = _knots(compiler, call, x, df, 1 + has_intercept, knots, Boundary_knots)
    breaks = np.unique(all_knots)
    splines = _b_splines(all_knots, 3)[not has_intercept :]
    to_end = _moving_origin(breaks[-1] - breaks[-2], 3)
    curvature = 2 * np.column_stack([splines[:, 0, 2], splines[:, -1] @ to_end[:, 2]])
    curvature[np.abs(curvature) < 1e-12 * np.abs(curvature).max(axis=0)] = 0  # a zero's sign picks the basis
    inside = np.tensordot(np.linalg.qr(curvature, mode="complete")[0][:, 2:].T, splines, 1)
    straight = np.array([1, 1, 0, 0])
    pieces = np.concatenate([inside[:, :1] * straight, inside, inside[:, -1:] @ to_end * straight], axis=1)
    return _piecewise(compiler, compiler.number(x), breaks, pieces)


@function("bs")
def _b_spline(
    compiler: Compiler,
    call: Call,
    /,
    x: Node,
    df: Node | None = None,
    knots: Node | None = None,
    degree: Node | None = None,
    intercept: Node | None = None,
    Boundary_knots: Node | None = None,
) -> Basis:
    """Beyond the boundary knots, the outer polynomials go on."""
    top = 3 if degree is None else whole(degree, 1, MAX_SPLINE_DEGREE)
    has_intercept = flag(intercept, False)
    all_knots = _knots(compiler, call, x, df, top + has_intercept, knots, Boundary_knots)
    breaks = np.unique(all_knots)
    inside = _b_splines(all_knots, top)[not has_intercept :]
    after = inside[:, -1:] @ _moving_origin(breaks[-1] - breaks[-2], top)
    return _piecewise(compiler, compiler.number(x), breaks, np.concatenate([inside[:, :1], inside, after], 1))


def _knots(
    compiler: Compiler,
    call: Call,
    x: Node,
    df: Node | None,
    least_df: int,
    knots: Node | None,
    boundary: Node | None,
) -> np.ndarray:
    """The inner knots, between the two of the boundary. Each degree of freedom over `least_df` adds one."""
    step = compiler.number(x)
    given = None if knots is None else np.sort(numbers(compiler, knots))
    ends = None if boundary is None else np.sort(numbers(compiler, boundary))
    if ends is not None and not (len(ends) == 2 and 0 < np.ptp(ends) < np.inf):
        raise call.error("invalid_value", "Boundary.knots are two different numbers, as in c(0, 100).")

    def learn() -> np.ndarray:
        values = compiler.sample(x, step)[0]
        low, high = (values.min(), values.max()) if ends is None else ends
        if low == high:
            raise call.error("invalid_value", f"{x.text} is constant, so it has no spline.")
        if given is not None:
            if len(given) > MAX_BASIS_COLUMNS or not ((low < given) & (given < high)).all():
                message = f"give up to {MAX_BASIS_COLUMNS} knots, between {low:g} and {high:g}."
                raise (knots or call).error("invalid_value", message)
            return np.concatenate([[low], given, [high]])
        values = values[(low <= values) & (values <= high)]
        if not len(values):
            raise call.error("invalid_value", f"no value of {x.text} lies between the Boundary.knots.")
        count = 0 if df is None else max(whole(df, 1, MAX_BASIS_COLUMNS) - least_df, 0)
        inner = np.quantile(values, np.linspace(0, 1, count + 2)[1:-1])
        inner = inner[(low < inner) & (inner < high)]  # a knot on the boundary adds nothing
        return np.concatenate([[low], inner, [high]])

    return compiler.learn_numbers(call, learn)


def _b_splines(knots: np.ndarray, degree: int) -> np.ndarray:
    """Splines × pieces × powers: polynomials about the pieces' left ends, by de Boor's recurrence."""
    padded, left = np.pad(knots, degree, mode="edge"), np.unique(knots)[:-1]
    splines = np.zeros((len(padded) - 1, len(left), degree + 1))
    splines[np.searchsorted(padded, left, side="right") - 1, np.arange(len(left)), 0] = 1
    for order in range(1, degree + 1):
        widths = padded[order:] - padded[:-order]
        ramp = (left - padded[:-order, None])[:, :, None] * splines + np.roll(splines, 1, axis=2)
        ramp /= np.where(widths > 0, widths, np.inf)[:, None, None]
        splines = ramp[:-1] + splines[1:] - ramp[1:]
    return splines


def _moving_origin(distance: float, degree: int) -> np.ndarray:
    """A polynomial's coefficients, times this matrix, are those about a point at that distance."""
    powers = range(degree + 1)
    return np.array([[comb(old, new) * distance ** max(old - new, 0) for new in powers] for old in powers])


def _piecewise(compiler: Compiler, step: int, breaks: np.ndarray, columns: np.ndarray) -> Basis:
    """Columns × pieces × powers, with a piece before the first break and one after the last."""
    piece = compiler.emit(Op.INTERVAL, step, constants=breaks)
    origins = np.concatenate([breaks[:1], breaks])

    def polynomial(powers: np.ndarray) -> int:
        cubic = np.pad(powers, ((0, 0), (0, 3)))[:, :4]
        low = compiler.emit(Op.CUBIC, step, piece, constants=np.column_stack([origins, cubic]))
        if powers.shape[1] <= 4:
            return low
        distance = polynomial(np.tile([0, 1], (len(origins), 1)))
        fourth = compiler.emit(Op.POWER, distance, compiler.constant(4))
        return compiler.emit(Op.ADD, low, compiler.emit(Op.MULTIPLY, fourth, polynomial(powers[:, 4:])))

    return Basis(tuple(map(polynomial, columns)))
