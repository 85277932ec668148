"""Least squares from moments, with R's rule for aliasing: of two dependent columns, the later is dropped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from olserve_core.moments.cholesky import Triangle, factorise
from olserve_core.moments.levels import Elimination
from olserve_core.moments.numbering import from_narrow, join_rows, to_narrow, within
from olserve_core.moments.products import Moments
from olserve_core.moments.root import Root
from olserve_core.progress import Progress, silent


@dataclass(frozen=True)
class Solution:
    """A fit of the last column on some others. Any wide ones go first, by `elimination`.

    The `triangle` is the Cholesky factor of `narrow`: the narrow columns, or what the levels leave of them.
    `coefficients` has an entry for each column, 0 where unused, and applies to the shifted columns.
    """

    moments: Moments
    columns: np.ndarray
    narrow: Moments
    triangle: Triangle
    elimination: Elimination | None
    coefficients: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        """The narrow columns that have an estimate, in the order of the triangle."""
        return from_narrow(self.triangle.kept, self.moments.wide)

    @property
    def aliased(self) -> np.ndarray:
        """The narrow columns that have none."""
        return from_narrow(self.triangle.aliased, self.moments.wide)

    @property
    def rank(self) -> int:
        return len(self.triangle.kept) + (self.elimination.rank if self.elimination else 0)

    @property
    def rss(self) -> float:
        return self.triangle.rss

    @property
    def df_residual(self) -> int:
        return self.moments.n - self.rank

    @property
    def sigma(self) -> float:
        return (self.rss / self.df_residual) ** 0.5 if self.df_residual > 0 else np.nan

    @cached_property
    def inverse(self) -> np.ndarray:
        """R⁻¹, with a row for each narrow column."""
        kept = self.triangle.kept
        result = np.zeros((len(self.triangle.coefficients), len(kept)))
        if len(kept):
            result[kept] = lapack.dtrtri(self.triangle.factor.T, lower=1)[0].T
        return result

    @cached_property
    def root(self) -> Root:
        """Of (X'WX)⁻¹. A shifted row's variance under it, times its weight, is its leverage."""
        variances = 1 / self.elimination.totals if self.elimination else None
        return Root(self.inverse, self.moments.wide, self.elimination, variances)

    @cached_property
    def dependencies(self) -> Root:
        """One axis v for each aliased column, with z @ v = 0 in every training row."""
        aliased = self.triangle.aliased
        vectors = -self.inverse @ self.triangle.links
        vectors[aliased, np.arange(len(aliased))] = 1
        return self.root.along(vectors)

    @property
    def residual_vector(self) -> np.ndarray:
        return residual_vector(self.coefficients)


def residual_vector(coefficients: np.ndarray) -> np.ndarray:
    """The column v for which z @ v is a row's residual."""
    return np.append(-coefficients[:-1], 1)[:, None]


def with_levels(narrow: np.ndarray, wide: range, elimination: Elimination | None) -> np.ndarray:
    """All the coefficients, given the narrow ones. A level takes what those leave of its rows."""
    if not wide:
        return narrow
    by_level = elimination.links_times(residual_vector(narrow))[:, 0] if elimination else np.zeros(len(wide))
    return join_rows(by_level, narrow, wide)


def solve(moments: Moments, columns: np.ndarray, progress: Progress = silent) -> Solution:
    """Fit on some columns, taken in the order given. Where the moments are shifted, the first must be 0."""
    wide = moments.wide
    narrow, elimination = moments.narrow(), None
    if wide and len(levels := columns[within(columns, wide)]):
        narrow, elimination = moments.eliminate(levels)
    triangle = factorise(narrow, to_narrow(columns, wide), progress)
    if elimination and not moments.absorbs:
        earlier = triangle.aliased[triangle.aliased < wide.start]
        if narrow.norms[earlier].any():  # R may keep such a column, and drop a level in its place
            return solve(moments.dense(), columns, progress)
    coefficients = with_levels(triangle.coefficients, wide, elimination)
    return Solution(moments, columns, narrow, triangle, elimination, coefficients)
