"""Least squares on short vectors that have the same inner products as the data's columns.

The vectors come from the accurate solver's triangular factor, so Gram-Schmidt on them loses no more
digits than a QR of the rows would. Row i of `vectors` stands for column i, and the last for the response.
Term t owns the rows `edges[t]` to `edges[t + 1]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.moments import Moments, Solution
from olserve_core.moments.cholesky import ALIAS_TOLERANCE
from olserve_core.moments.precision import inflation_of
from olserve_core.progress import Progress, silent
from olserve_core.selection.kernels import inlined, kernel, routine
from olserve_core.selection.search import Search

Terms = Sequence[int]

RESOLUTION = 1e-7
"""The least share of a column's length outside the others that Gram-Schmidt can always tell from none."""


@inlined
def dot(a: np.ndarray, i: int, b: np.ndarray, j: int, length: int) -> float:
    """The inner product of the starts of two rows. Slicing them would cost more than the sum."""
    total = 0.0
    for k in range(length):
        total += a[i, k] * b[j, k]
    return total


@inlined
def square(x: np.ndarray, i: int) -> float:
    return dot(x, i, x, i, x.shape[1])


@routine
def orthonormalize(x: np.ndarray, first: int, stop: int, end: int, tolerance: float, r: np.ndarray) -> int:
    """Make rows `first` to `stop` orthonormal, take them out of the rows up to `end`, and return their rank.

    A row left shorter than `tolerance` is aliased, and becomes zero. `r` receives the triangular factor.
    """
    rank = 0
    for i in range(first, stop):
        length = np.sqrt(square(x, i))
        aliased = length < tolerance
        r[i, i] = 0.0 if aliased else length
        shrink = 0.0 if aliased else 1 / r[i, i]
        for k in range(x.shape[1]):
            x[i, k] *= shrink
        if aliased:
            continue
        rank += 1
        for j in range(i + 1, end):
            r[i, j] = weight = dot(x, i, x, j, x.shape[1])
            for k in range(x.shape[1]):
                x[j, k] -= weight * x[i, k]
    return rank


@routine
def gather(vectors: np.ndarray, edges: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """A copy of the rows of `terms`, in that order, and then of the response."""
    height = 1
    for term in terms:
        height += edges[term + 1] - edges[term]
    x = np.empty((height, vectors.shape[1]))
    row = 0
    for term in terms:
        for i in range(edges[term], edges[term + 1]):
            for k in range(x.shape[1]):
                x[row, k] = vectors[i, k]
            row += 1
    for k in range(x.shape[1]):
        x[row, k] = vectors[-1, k]
    return x


@kernel
def _regress(
    vectors: np.ndarray, edges: np.ndarray, terms: np.ndarray, tolerance: float
) -> tuple[int, np.ndarray, np.ndarray]:
    x = gather(vectors, edges, terms)
    r = np.zeros((len(x), len(x)))
    return orthonormalize(x, 0, len(x) - 1, len(x), tolerance, r), x, r


@dataclass(frozen=True)
class Regression:
    """`basis` has an orthonormal or zero row for each column, and `factor` is R."""

    size: int
    rss: float
    basis: np.ndarray
    residual: np.ndarray
    factor: np.ndarray


@dataclass(frozen=True)
class Space:
    """The scope's columns at unit length, less the intercept. The response is divided by √`unit`.

    The scope `is_nearly_aliased` if a fit would keep a column that has less than `RESOLUTION` of its own.
    """

    full: Solution
    vectors: np.ndarray
    edges: np.ndarray
    unit: float
    is_nearly_aliased: bool

    @classmethod
    def of(cls, search: Search, moments: Moments, progress: Progress = silent) -> Space:
        full = search.fit_all(moments, progress)
        vectors = column_vectors(full) * unit_scales(moments)[:, None]
        start = int(search.intercept)
        own = np.ascontiguousarray(vectors[search.columns[start:], start:])
        return cls(full, own, search.edges - start, float(moments.norms[-1]) or 1.0, _is_nearly_aliased(full))

    @property
    def tolerance(self) -> float:
        """A column with less of its length than this outside the others adds no rank, here as in a fit."""
        return ALIAS_TOLERANCE if self.is_nearly_aliased else RESOLUTION

    def regress(self, terms: Terms | np.ndarray) -> Regression:
        size, x, r = _regress(self.vectors, self.edges, np.array(terms, np.int64), self.tolerance)
        return Regression(size, float(x[-1] @ x[-1]) * self.unit, x[:-1], x[-1], r[:-1, :-1])


def _is_nearly_aliased(full: Solution) -> bool:
    """A column's share outside the others is 1 / √(its inflation). A tiny part in an exact dependency counts
    too, because a subset without that part has a near dependency."""
    if not full.moments.precise:
        return False
    scales = unit_scales(full.moments)
    parts = np.abs(full.dependencies.matrix) / scales[:, None] * scales[full.aliased]
    inflation = inflation_of(full.moments, full.root)
    rounding = max(ALIAS_TOLERANCE, 1e-14 * np.sqrt(inflation))
    return bool(inflation > RESOLUTION**-2 or ((rounding < parts) & (parts < RESOLUTION)).any())


def column_vectors(full: Solution) -> np.ndarray:
    """A row for each column, with the inner products of the fit's columns and response."""
    vectors = np.zeros((len(full.coefficients), full.rank + 1))
    vectors[full.kept, :-1] = full.triangle.factor.T
    vectors[full.aliased, :-1] = full.triangle.links.T
    vectors[-1] = np.append(full.triangle.effects, np.sqrt(full.rss))
    return vectors


def unit_scales(moments: Moments) -> np.ndarray:
    """What brings each column to unit length."""
    return 1 / np.sqrt(moments.norms + (moments.norms == 0))
