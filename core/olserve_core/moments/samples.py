"""Training rows, and least squares on them at the precision that they need."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import add

import numpy as np

from olserve_core.design import Design, TermColumns
from olserve_core.formula import Role
from olserve_core.kernels import kernel
from olserve_core.moments.accumulating import cross_products, plain_moments, precise_moments
from olserve_core.moments.precision import dependencies_hold, is_accurate, is_small, is_tiny
from olserve_core.moments.products import Moments
from olserve_core.moments.solution import Solution, solve
from olserve_core.progress import Progress, portion, silent

_LEAST_REMAINDER = 1e-2
"""A subtraction that leaves less of a column's sum of squares has lost too many digits."""
_PIECE_CELLS = 1 << 17


class Scope:
    """A design on all its rows, with what its samples share. Its moments may be `known` already.

    A dense design may be kept `in_memory`, row by row. A sample then reads only its own rows, where picking
    them out of columns reads most of every column.
    """

    def __init__(self, design: Design, in_memory: bool = False, known: Moments | None = None) -> None:
        self.design = design
        self._in_memory = in_memory and not len(design.layout.sparse) and design.layout.offset is None
        self._totals = {} if known is None else {known.precise: known}
        self._cells: dict[tuple[str, ...], np.ndarray] = {}

    def total(self, precise: bool, progress: Progress = silent) -> Moments:
        if precise not in self._totals:
            work = precise_moments if precise else plain_moments
            self._totals[precise] = self.design.over_parts(work, progress=progress)
        return self._totals[precise]

    def moments_of(self, positions: np.ndarray, precise: bool, counts: np.ndarray | None = None) -> Moments:
        """Of some rows, each taken `counts` times."""
        design = self.design
        if precise or not self._in_memory:
            return cross_products(design.take(positions), precise, counts)
        scale = (design if design.weights is None else design.take(positions)).root_weights(counts)
        sums = reduce(add, (rows.T @ rows for _, rows in self._pieces(positions, scale)))
        return Moments.of(sums, design.shift, len(positions) if counts is None else int(counts.sum()))

    def part(self, positions: np.ndarray | None) -> Design:
        return self.design if positions is None else self.design.take(positions)

    def linear(self, positions: np.ndarray | None, coefficients: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The predictions of some rows, or of all, on the model's scale."""
        if not (self._in_memory and shift is self.design.shift):
            return self.part(positions).linear(coefficients, shift)
        if positions is None:
            return self._matrix @ coefficients + shift[-1]
        result = np.empty(len(positions))
        for piece, rows in self._pieces(positions):
            result[piece] = rows @ coefficients
        return result + shift[-1]

    @cached_property
    def needs_precision(self) -> bool:
        """Whether plain moments are too rough to choose among the terms."""
        return Sample(self).solve(self.design.layout.columns_of()).moments.precise

    def cells(self, term: TermColumns) -> np.ndarray | None:
        """Number each row's level, or combination of levels, of the factors in a term.

        None if it can price any level, as it has no factor or a random one.
        """
        factors = self._factors & term.term.key
        return self._cells_of(tuple(sorted(factors))) if factors and term.role != Role.RANDOM else None

    def _pieces(
        self, positions: np.ndarray, scale: np.ndarray | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Copies of the rows, few enough at a time to stay in cache."""
        size = max(_PIECE_CELLS // self.design.layout.width, 512)
        for start in range(0, len(positions) or 1, size):
            piece = slice(start, start + size)
            factors = np.empty(0) if scale is None else scale[piece]
            yield piece, _scaled_rows(self._matrix, positions[piece], factors)

    @cached_property
    def _matrix(self) -> np.ndarray:
        design = self.design
        order = np.argsort(design.layout.dense[:, 1])
        return design.each_row(lambda block: block.dense[order].T, design.shift, len(order))

    @cached_property
    def _factors(self) -> set[str]:
        return {each.node.text for each in self.design.layout.variables if each.levels}

    def _cells_of(self, factors: tuple[str, ...]) -> np.ndarray:
        """Not `cache`d: a scope that referred to itself would hold its matrix until a garbage collection."""
        if factors not in self._cells:
            self._cells[factors] = self._number_cells(factors)
        return self._cells[factors]

    def _number_cells(self, factors: tuple[str, ...]) -> np.ndarray:
        codes = self.design.codes_of(factors[-1])
        if len(factors) == 1:
            return codes
        pairs = self._cells_of(factors[:-1]) * np.int64(codes.max() + 1) + codes
        return np.unique(pairs, return_inverse=True)[1].astype(np.int32)


class Sample:
    """A scope's rows, each taken `counts` times, or else all but those `left_out`, or else all of them.

    The fit of a `final` sample is reported, so it takes every digit that comes cheaply.
    """

    def __init__(
        self,
        scope: Scope,
        counts: np.ndarray | None = None,
        left_out: np.ndarray | None = None,
        final: bool = False,
    ) -> None:
        self.scope = scope
        self.final = final
        self._counts = counts
        self._left_out = left_out
        self._moments: dict[bool, Moments] = {}

    @classmethod
    def of(cls, design: Design, known: Moments | None = None) -> Sample:
        """All of a design's rows, for a final fit."""
        return cls(Scope(design, known=known), final=True)

    @cached_property
    def counts(self) -> np.ndarray:
        if self._counts is not None:
            return self._counts
        counts = np.ones(len(self.scope.design.rows), np.int64)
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
        is_whole = self._counts is None and self._left_out is None
        return self.scope.part(None if is_whole else self.positions)

    def moments(self, precise: bool = False, progress: Progress = silent) -> Moments:
        if precise not in self._moments:
            self._moments[precise] = self._cross_products(precise, progress)
        return self._moments[precise]

    def solve(self, columns: np.ndarray, progress: Progress = silent) -> Solution:
        """The fit on some columns: in plain floats if they prove accurate, else from precise moments."""
        design = self.scope.design
        if not (self.final and is_tiny(design)):
            moments = self.moments(False, portion(progress, 0, 0.3))
            solution = solve(moments, columns, portion(progress, 0.3, 0.4))
            if moments.absorbs or self._is_sound(solution, strict=self.final and is_small(design)):
                return solution
        return solve(self.moments(True, portion(progress, 0.4, 0.8)), columns, portion(progress, 0.8, 1))

    def _is_sound(self, solution: Solution, strict: bool) -> bool:
        has_aliases = len(solution.triangle.aliased) > 0
        return is_accurate(solution, strict) and (not has_aliases or dependencies_hold(self.design, solution))

    def _cross_products(self, precise: bool, progress: Progress) -> Moments:
        if self._counts is not None:
            return self.scope.moments_of(self.positions, precise, self.counts[self.positions])
        total = self.scope.total(precise, progress)
        if self._left_out is None:
            return total
        moments = total - self.scope.moments_of(self._left_out, precise)
        if (moments.diagonal >= _LEAST_REMAINDER * moments.norms).all():
            return moments
        return self.scope.moments_of(self.positions, precise)


@kernel()
def _scaled_rows(matrix: np.ndarray, positions: np.ndarray, scale: np.ndarray) -> np.ndarray:
    rows = np.empty((len(positions), matrix.shape[1]))
    for r in range(len(rows)):
        position = np.uint64(positions[r])
        factor = scale[r] if len(scale) else 1.0
        for j in range(rows.shape[1]):
            rows[r, j] = factor * matrix[position, j]
    return rows
