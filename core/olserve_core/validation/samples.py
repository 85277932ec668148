"""Training rows, and least squares on them at the precision that they need."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial, reduce
from operator import add

import numpy as np

from olserve_core.design import Design, TermColumns
from olserve_core.fitting import Gram, Solution, cross_products, is_accurate, solve
from olserve_core.fitting.least_squares import dependencies_hold
from olserve_core.kernels import kernel
from olserve_core.progress import Progress
from olserve_core.selection import Search

_LEAST_REMAINDER = 1e-2
"""A subtraction that leaves less of a column's sum of squares has lost too many digits."""
_PIECE_CELLS = 1 << 17


class Scope:
    """A design on all its rows, with what its samples share.

    A dense design may be `held` in memory row by row. A sample then reads only its own rows, where picking
    them out of columns reads most of every column.
    """

    def __init__(self, design: Design, held: bool = False) -> None:
        self.design = design
        self._is_held = held and not len(design.layout.sparse)
        self.total = cache(self._total)
        self._parts: dict[bytes, Gram] = {}
        self.search = cache(partial(Search.of, design.layout))
        self._numbered: dict[tuple[str, ...], np.ndarray] = {}

    def divide(self, parts: Iterable[np.ndarray], progress: Progress) -> None:
        """Keep the Grams of positions that make up the rows, so that one pass serves them and the total."""
        for positions in parts:
            progress(sum(gram.n for gram in self._parts.values()) / len(self.design))
            self._parts[positions.tobytes()] = self.products(positions, False)

    def _total(self, precise: bool) -> Gram:
        return (
            reduce(add, self._parts.values())
            if self._parts and not precise
            else cross_products(self.design, precise)
        )

    def products(self, positions: np.ndarray, precise: bool, counts: np.ndarray | None = None) -> Gram:
        """The Gram of some rows, each taken `counts` times."""
        design = self.design
        if self._parts and not precise and counts is None and positions.tobytes() in self._parts:
            return self._parts[positions.tobytes()]
        if precise or not self._is_held:
            return cross_products(design.take(positions), precise, counts)
        scale = (design if design.weights is None else design.take(positions)).root_weights(counts)
        sums = reduce(add, (rows.T @ rows for _, rows in self._pieces(positions, scale)))
        n = len(positions) if counts is None else int(counts.sum())
        return Gram(sums, None, design.shift, sums.diagonal().copy(), n)

    def part(self, positions: np.ndarray | None) -> Design:
        return self.design if positions is None else self.design.take(positions)

    def linear(self, positions: np.ndarray | None, solution: Solution) -> np.ndarray:
        """A solution's predictions of some rows, or of all, on the model's scale."""
        if solution.gram.precise or not self._is_held:
            return linear_predictions(self.part(positions), solution)
        if positions is None:
            return self._matrix @ solution.coefficients + self.design.shift[-1]
        result = np.empty(len(positions))
        for piece, rows in self._pieces(positions):
            result[piece] = rows @ solution.coefficients
        return result + self.design.shift[-1]

    def _pieces(
        self, positions: np.ndarray, scale: np.ndarray | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Copies of the rows, few enough at a time to stay in cache."""
        size = max(_PIECE_CELLS // self.design.layout.width, 512)
        for start in range(0, len(positions) or 1, size):
            piece = slice(start, start + size)
            yield (
                piece,
                _scaled_rows(self._matrix, positions[piece], np.empty(0) if scale is None else scale[piece]),
            )

    @cached_property
    def _matrix(self) -> np.ndarray:
        design = self.design
        order = np.argsort(design.layout.dense[:, 1])
        return design.each_row(lambda block: block.dense[order].T, design.shift, len(order))

    @cached_property
    def needs_precision(self) -> bool:
        """Whether plain cross-products are too rough to choose among the terms."""
        return Sample(self).solve(self.design.layout.columns_of()).gram.precise

    def cells(self, term: TermColumns) -> np.ndarray | None:
        """Number each row's level, or combination of levels, of the factors in a term."""
        factors = self._factors.keys() & term.term.key
        return self._cells(tuple(sorted(factors))) if factors else None

    @cached_property
    def _factors(self) -> dict[str, tuple[int, ...]]:
        return {each.node.text: each.steps for each in self.design.layout.variables if each.levels}

    def _cells(self, factors: tuple[str, ...]) -> np.ndarray:
        """Not `cache`d: a scope that referred to itself would hold its matrix until a garbage collection."""
        if factors not in self._numbered:
            self._numbered[factors] = self._number_cells(factors)
        return self._numbered[factors]

    def _number_cells(self, factors: tuple[str, ...]) -> np.ndarray:
        design = self.design
        registers = design.layout.program.locate(self._factors[factors[-1]])
        codes = design.bound.compute(design.rows, registers)[0].astype(np.int32)
        if len(factors) == 1:
            return codes
        pairs = self._cells(factors[:-1]) * np.int64(codes.max() + 1) + codes
        return np.unique(pairs, return_inverse=True)[1].astype(np.int32)


class Sample:
    """A scope's rows, each taken `counts` times, or else all but those `left_out`, or else all of them."""

    def __init__(
        self, scope: Scope, counts: np.ndarray | None = None, left_out: np.ndarray | None = None
    ) -> None:
        self.scope = scope
        self._counts, self._left_out = counts, left_out
        self._grams: dict[bool, Gram] = {}

    @cached_property
    def counts(self) -> np.ndarray:
        if self._counts is not None:
            return self._counts
        counts = np.ones(len(self.scope.design), np.int64)
        if self._left_out is not None:
            counts[self._left_out] = 0
        return counts

    @cached_property
    def positions(self) -> np.ndarray:
        """Those of the scope's rows that are taken at all."""
        return (self.counts > 0).nonzero()[0]

    @property
    def taken(self) -> np.ndarray:
        """Each position, as often as it is taken."""
        return self.positions if self._counts is None else self.positions.repeat(self.counts[self.positions])

    @cached_property
    def design(self) -> Design:
        """The rows at `positions`, once each."""
        return self.scope.design.take(self.positions)

    def gram(self, precise: bool = False) -> Gram:
        if precise not in self._grams:
            self._grams[precise] = self._cross_products(precise)
        return self._grams[precise]

    def solve(self, columns: np.ndarray) -> Solution:
        """The fit on some columns: in plain floats if they prove accurate, else from the precise Gram."""
        solution = solve(self.gram(), columns)
        if is_accurate(solution) and (not len(solution.aliased) or dependencies_hold(self.design, solution)):
            return solution
        return solve(self.gram(True), columns)

    def _cross_products(self, precise: bool) -> Gram:
        if self._counts is not None:
            return self.scope.products(self.positions, precise, self.counts[self.positions])
        total = self.scope.total(precise)
        if self._left_out is None:
            return total
        gram = total - self.scope.products(self._left_out, precise)
        if (gram.hi.diagonal() >= _LEAST_REMAINDER * gram.norms).all():
            return gram
        return self.scope.products(self.positions, precise)


def linear_predictions(design: Design, solution: Solution) -> np.ndarray:
    shift = solution.gram.shift
    linear = design.times(solution.coefficients[:, None], shift)[:, 0]
    linear += shift[-1]
    return linear


@kernel()
def _scaled_rows(matrix: np.ndarray, positions: np.ndarray, scale: np.ndarray) -> np.ndarray:
    rows = np.empty((len(positions), matrix.shape[1]))
    for r in range(len(rows)):
        position, factor = np.uint64(positions[r]), scale[r] if len(scale) else 1.0
        for j in range(rows.shape[1]):
            rows[r, j] = factor * matrix[position, j]
    return rows
