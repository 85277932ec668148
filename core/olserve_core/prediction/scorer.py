"""One least-squares fit compiled for pricing: from feeds to values, bounds and checks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.design.layout import inputs_of
from olserve_core.fitting import Solution
from olserve_core.fitting.coordinates import set_apart
from olserve_core.kernels import kernel
from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.parallel import single_threaded_blas

UNKNOWN, OUT_OF_RANGE, HIGH_LEVERAGE, NOT_ESTIMABLE, NEGATIVE = 1, 2, 4, 8, 16
LINEAR, LOWER, UPPER, FLAGS = range(4)

_BLOCK, _TILE = 1000, 16
_MANY_DENSE, _WIDE_FACTOR = 16, 64
_NO_HEAD = np.empty((0, 0))
_DEPENDENCY_TOLERANCE = 1e-6


class Scorer:
    """Holds `matrix`, whose product with a shifted design row gives all that a prediction needs.

    Its columns are R⁻¹ (for the leverage), the null vectors (for estimability), a robust covariance's root,
    the coefficients, and last, for explanations, the coefficients split by input column. The two roots
    count only by the length of that product, so they may be narrowed.
    """

    def __init__(
        self,
        layout: Layout,
        terms: Sequence[TermColumns],
        solution: Solution,
        leverage_limit: float,
        floor: float,
        robust_root: np.ndarray | None = None,
    ) -> None:
        """A value under `floor`, on the model's scale, is flagged as negative."""
        self.solution, self.terms, self.robust = solution, terms, robust_root is not None
        self.sigma, self._execute = solution.sigma, layout.program.execute
        self.inputs = inputs_of(terms)
        gram, program, aliased = solution.gram, layout.program, solution.aliased
        spread = np.sqrt(gram.norms[aliased] / gram.hi[0, 0])
        units = np.where(spread > 0, spread, 1e-3 * np.maximum(np.abs(gram.shift[aliased]), 1))
        root = np.empty((layout.width, 0)) if robust_root is None else robust_root
        inverse = _narrowed(solution.inverse, layout, terms)
        parts = [
            inverse,
            solution.null_vectors / units,
            _narrowed(root, layout, terms),
            solution.coefficients[:, None],
        ]
        self._matrix = np.ascontiguousarray(np.hstack(parts))
        self.has_errors = bool(np.isfinite(self.sigma) and np.isfinite(root).all())
        # Row j of R⁻¹ is zero before `starts[j]`. A column outside the fit starts nowhere, so it may be NaN.
        starts = np.full(layout.width, 1 << 30)
        starts[aliased] = inverse.shape[1]
        starts[solution.kept] = np.arange(solution.rank) if inverse is solution.inverse else 0
        used = {node.text for term in terms for node in term.term.variables}
        checked = program.locate(step for v in layout.variables if v.node.text in used for step in v.steps)
        inputs = [layout.blueprint.learned.inputs[feed.column] for feed in program.feeds]
        # For each feed: its training range, and whether the fit reads it at all.
        self.ranges = np.array([(known.low, known.high, 1) for known in inputs], float).reshape(-1, 3)
        self.ranges[[known.type == "boolean" for known in inputs], :2] = np.nan
        self.ranges[[feed.column not in self.inputs for feed in program.feeds]] = np.nan
        sizes = np.cumsum([part.shape[1] for part in parts[:3]])
        self._dense, self._n_checks = layout.dense[starts[layout.dense[:, 1]] < layout.width].T, int(sizes[2])
        levels = np.array([gram.shift[-1], leverage_limit, floor])
        self._fixed: tuple = (
            layout.dense,
            layout.sparse,
            checked,
            self.ranges,
            gram.shift,
            starts,
            sizes,
            levels,
        )

    @property
    def n_bytes(self) -> int:
        return 2 * (self._matrix.nbytes + self.solution.inverse.nbytes)

    def score(self, feeds: np.ndarray, scale: float, noise: float) -> tuple[np.ndarray, int]:
        """The rows LINEAR, LOWER, UPPER and FLAGS, and how many columns have a flag.

        The bounds lie `scale` standard errors from the value, where `noise` is added to its variance.
        """
        return self._run(feeds, self._matrix, 4, 0.0 if self.robust else self.sigma**2, noise, scale)

    def _run(
        self, feeds: np.ndarray, matrix: np.ndarray, n_outputs: int, *interval: float
    ) -> tuple[np.ndarray, int]:
        out, n_flagged = np.empty((n_outputs, len(feeds))), 0
        for first in range(0, len(feeds), _BLOCK):
            registers = self._execute(feeds[first : first + _BLOCK])
            head = self._head(registers) if len(feeds) >= _TILE else _NO_HEAD
            n_flagged += _score(registers, first, head, matrix, out, *(self._fixed + interval))
        return out, n_flagged

    def _head(self, x: np.ndarray) -> np.ndarray:
        """Many dense columns' part of the products, by BLAS. The value is not among them, so that it is
        the same to the last digit in any batch."""
        registers, columns = self._dense
        if len(columns) < _MANY_DENSE:
            return _NO_HEAD
        with single_threaded_blas(), np.errstate(all="ignore"):
            shifted = x[registers] - self.solution.gram.shift[columns, None]
            return shifted.T @ self._matrix[columns, : self._n_checks]

    @cached_property
    def base(self) -> float:
        """The value of the average training row."""
        return float(self.solution.gram.shift[-1] + self.solution.gram.means @ self.solution.coefficients)

    def contributions(self, feeds: np.ndarray) -> np.ndarray:
        """How far each of the `inputs` takes each row from `base`. A term's inputs share it evenly."""
        matrix, at_mean = self._explaining
        return self._run(feeds, matrix, 4 + len(self.inputs), 0.0, 0.0, 0.0)[0][4:].T - at_mean

    @cached_property
    def _explaining(self) -> tuple[np.ndarray, np.ndarray]:
        split, position = (
            np.zeros((len(self._matrix), len(self.inputs))),
            {n: i for i, n in enumerate(self.inputs)},
        )
        for term in self.terms:
            for name in term.inputs:
                split[term.columns, position[name]] = self.solution.coefficients[term.columns] / len(
                    term.inputs
                )
        return np.hstack([self._matrix, split]), self.solution.gram.means @ split


def _narrowed(root: np.ndarray, layout: Layout, terms: Sequence[TermColumns]) -> np.ndarray:
    """A matrix whose product with any design row is as long as the root's, and narrow despite a wide factor.

    A row has one entry in that factor, so of what lies outside the other columns' span, only lengths count.
    """
    if root.shape[1] < _WIDE_FACTOR or not terms:
        return root
    wide = max(terms, key=lambda term: len(term.columns)).columns
    others = np.setdiff1d(layout.columns_of(terms), wide)
    if 4 * len(others) > root.shape[1] or np.isin(layout.sparse[:, 2], wide).sum() != 1:
        return root
    _, rotation, rest = set_apart(root, others)
    return np.column_stack([rotation, np.sqrt(np.einsum("ij,ij->i", rest, rest))])


@kernel()
def _score(
    x: np.ndarray,
    first: int,
    head: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
    dense: np.ndarray,
    sparse: np.ndarray,
    checked: np.ndarray,
    ranges: np.ndarray,
    shift: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    levels: np.ndarray,
    variance: float,
    noise: float,
    scale: float,
) -> int:
    """Score the registers `x` into `out`, from its column `first`."""
    products, n_flagged = np.empty((min(x.shape[1], _TILE), matrix.shape[1])), 0
    for r in range(x.shape[1]):
        t, flags, row = r % _TILE, 0, first + r
        if t == 0:
            _multiply(x, r, head, matrix, dense, sparse, shift, starts, products)
        for feed in range(len(ranges)):
            flags |= UNKNOWN * (abs(x[feed, r]) * ranges[feed, 2] > MAX_MAGNITUDE)
            flags |= OUT_OF_RANGE * ((x[feed, r] < ranges[feed, 0]) | (x[feed, r] > ranges[feed, 1]))
        for k in range(len(checked)):
            flags |= UNKNOWN * (not abs(x[checked[k], r]) <= MAX_MAGNITUDE)
        leverage = _sum_of_squares(products, t, 0, sizes[0])
        flags |= NOT_ESTIMABLE * (_sum_of_squares(products, t, sizes[0], sizes[1]) > _DEPENDENCY_TOLERANCE**2)
        robust, linear = _sum_of_squares(products, t, sizes[1], sizes[2]), levels[0] + products[t, sizes[2]]
        margin = scale * np.sqrt(variance * leverage + robust + noise)
        flags |= HIGH_LEVERAGE * (leverage > levels[1]) | NEGATIVE * (linear < levels[2])
        out[LINEAR, row], out[LOWER, row], out[UPPER, row] = linear, linear - margin, linear + margin
        out[FLAGS, row] = flags
        for j in range(4, len(out)):
            out[j, row] = products[t, sizes[2] + j - 3]
        n_flagged += flags != 0
    return n_flagged


@kernel(fastmath={"contract"})
def _multiply(
    x: np.ndarray,
    first: int,
    head: np.ndarray,
    matrix: np.ndarray,
    dense: np.ndarray,
    sparse: np.ndarray,
    shift: np.ndarray,
    starts: np.ndarray,
    products: np.ndarray,
) -> None:
    """The products of a tile of design rows with the matrix, each row of which is read once for the tile.

    The dense columns' part of the first products may be given, as `head`.
    """
    n = min(len(products), x.shape[1] - first)
    products[:] = 0.0
    for t in range(n):
        for j in range(head.shape[1]):
            products[t, j] = head[first + t, j]
    for slot in range(len(dense) + len(sparse)):
        done = head.shape[1] if slot < len(dense) else 0
        for t in range(n):
            if slot < len(dense):
                column = dense[slot, 1]
                value = x[dense[slot, 0], first + t] - shift[column]
            else:
                s = slot - len(dense)
                offset = x[sparse[s, 1], first + t]
                column, value = (
                    (sparse[s, 2] + int(offset), x[sparse[s, 0], first + t]) if offset >= 0 else (0, 0.0)
                )
            if value != 0:
                start = max(starts[column], done)
                for step in range(matrix.shape[1] - start):
                    at = np.uint64(start + step)
                    products[t, at] += value * matrix[np.uint64(column), at]


@kernel(fastmath={"reassoc", "contract"})
def _sum_of_squares(values: np.ndarray, row: int, start: int, stop: int) -> float:
    total = 0.0
    for step in range(stop - start):
        total += values[row, np.uint64(start + step)] ** 2
    return total
