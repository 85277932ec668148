"""Least squares from a Gram, by Cholesky in column order: of two dependent columns, the later is aliased."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy.linalg import lapack

from olserve_core.fitting.double_double import add, divide, square_root, subtract_product
from olserve_core.fitting.gram import Gram
from olserve_core.progress import Progress, silent

ALIAS_TOLERANCE = 1e-11
"""A column is aliased when this share of its length, or less, lies outside the earlier columns."""
_ROUGH_TOLERANCE = 1e-5
"""The least such share that a Gram in plain floats can resolve."""
_INPUT_ROUNDING = 4e-15
"""A remainder this small, against the unshifted values that made it, is the data's own rounding."""
_PANEL = 32


@dataclass(frozen=True)
class Solution:
    """A fit of the Gram's last column on `kept`, with R'R their cross-products and `effects` = Q'y.

    `coefficients` has an entry for each Gram column, 0 where unused, and applies to the shifted columns.
    `intercept` is that of the unshifted ones. `links` continues R over the `aliased` columns.
    """

    gram: Gram
    kept: np.ndarray
    aliased: np.ndarray
    factor: np.ndarray
    links: np.ndarray
    effects: np.ndarray
    coefficients: np.ndarray
    intercept: float
    rss: float

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def df_residual(self) -> int:
        return self.gram.n - self.rank

    @property
    def sigma(self) -> float:
        return (self.rss / self.df_residual) ** 0.5 if self.df_residual > 0 else np.nan

    @cached_property
    def inverse(self) -> np.ndarray:
        """R⁻¹, with a row for each Gram column. A shifted row z has leverage ‖z @ inverse‖² × weight."""
        result = np.zeros((len(self.coefficients), self.rank))
        if self.rank:
            result[self.kept] = lapack.dtrtri(self.factor.T, lower=1)[0].T
        return result

    @cached_property
    def null_vectors(self) -> np.ndarray:
        """One column v for each aliased column, with z @ v = 0 in every training row."""
        result = -self.inverse @ self.links
        result[self.aliased, np.arange(len(self.aliased))] = 1
        return result

    @property
    def residual_vector(self) -> np.ndarray:
        """The column v for which z @ v is a row's residual."""
        return np.append(-self.coefficients[:-1], 1)[:, None]

    @cached_property
    def inflation(self) -> float:
        """How much solving magnifies the Gram's rounding: about the condition number squared."""
        return float((np.einsum("ij,ij->i", self.inverse, self.inverse) * self.gram.norms).max())

    @property
    def estimates(self) -> np.ndarray:
        """`coefficients` for the unshifted columns."""
        return np.append(self.intercept, self.coefficients[1:])

    def unshift(self, root: np.ndarray) -> np.ndarray:
        """Turn L, with LL' the covariance of `coefficients`, into the same for `estimates`."""
        return np.vstack([root[0] - self.gram.shift @ root, root[1:]])


def solve(gram: Gram, columns: np.ndarray, progress: Progress = silent) -> Solution:
    """Fit on some columns, taken in the order given. Where the Gram is shifted, the first must be 0."""
    order = np.append(columns, len(gram.hi) - 1).astype(np.intp)
    size, cells = len(order), (order[:, None], order)
    hi, lo = gram.hi[cells], np.zeros((size, size)) if gram.lo is None else gram.lo[cells]
    norms, shift = gram.norms[order], gram.shift[order]
    floors = norms * (ALIAS_TOLERANCE if gram.precise else _ROUGH_TOLERANCE) ** 2
    floors[-1] = 0
    rounding = _INPUT_ROUNDING * np.sqrt(norms + gram.hi[0, 0] * shift**2)
    for start in range(0, size, _PANEL):
        progress(1 - (1 - start / size) ** 3)
        stop = min(start + _PANEL, size)
        if start and not gram.precise:
            hi[start:stop, start:] -= hi[:start, start:stop].T @ hi[:start, start:]
        _factor_rows(
            hi, lo, 0 if gram.precise else start, start, stop, norms, floors, rounding, gram.n, gram.precise
        )
    coefficients = np.zeros(len(gram.hi))
    coefficients[order[:-1]], intercept = _back_substitute(hi, lo, shift)
    intercept = intercept if order[0] == 0 else coefficients[0]
    alive = hi.diagonal()[:-1] > 0
    rows = hi[:-1] if alive.all() else hi[:-1][alive]
    factor, links = rows[:, :-1] if alive.all() else rows[:, :-1][:, alive], rows[:, :-1][:, ~alive]
    kept, aliased = order[:-1][alive], order[:-1][~alive]
    return Solution(
        gram, kept, aliased, factor, links, rows[:, -1], coefficients, intercept, float(hi[-1, -1] ** 2)
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _factor_rows(
    hi: np.ndarray,
    lo: np.ndarray,
    first: int,
    start: int,
    stop: int,
    norms: np.ndarray,
    floors: np.ndarray,
    rounding: np.ndarray,
    n: int,
    precise: bool,
) -> None:
    """Turn rows `start` to `stop` into rows of R, given that the rows before `first` are already subtracted.

    An aliased column's row becomes zero. So does every row after the nth kept one: n rows span no more.
    """
    size, rank = len(hi), 0
    for k in range(stop):
        if k >= start:
            pivot = hi[k, k]
            dead = rank >= n or not pivot > floors[k]
            if precise and not dead and pivot < 1e-6 * norms[k]:
                dead = pivot**0.5 <= _rounding_of_remainder(hi, rounding, k)
            root, root_low = square_root(pivot, lo[k, k])
            for j in range(size):
                hi[k, j], lo[k, j] = (
                    (0.0, 0.0) if dead or j < k else divide(hi[k, j], lo[k, j], root, root_low)
                )
        rank += hi[k, k] > 0
        if k >= first:
            for i in range(max(k + 1, start), stop):
                a, a_low = hi[k, i], lo[k, i]
                if a != 0:
                    for offset in range(size - i):
                        at = np.uint64(i + offset)  # unsigned, so no wraparound check stops vectorising
                        hi[i, at], lo[i, at] = subtract_product(
                            hi[i, at], lo[i, at], a, a_low, hi[k, at], lo[k, at]
                        )


@njit(cache=True, nogil=True, error_model="numpy")
def _rounding_of_remainder(factor: np.ndarray, rounding: np.ndarray, k: int) -> float:
    """How much of column k's remainder the rounding of the columns that predict it could account for."""
    b, total = np.zeros(k), rounding[k]
    for i in range(k - 1, -1, -1):
        if factor[i, i] > 0:
            rest = factor[i, k]
            for j in range(i + 1, k):
                rest -= factor[i, j] * b[j]
            b[i] = rest / factor[i, i]
            total += abs(b[i]) * rounding[i]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _back_substitute(hi: np.ndarray, lo: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    last = len(hi) - 1
    b, b_low = np.zeros(last), np.zeros(last)
    intercept, intercept_low = shift[last], 0.0
    for i in range(last - 1, -1, -1):
        if hi[i, i] > 0:
            rest, rest_low = hi[i, last], lo[i, last]
            for j in range(i + 1, last):
                rest, rest_low = subtract_product(rest, rest_low, hi[i, j], lo[i, j], b[j], b_low[j])
            b[i], b_low[i] = divide(rest, rest_low, hi[i, i], lo[i, i])
            intercept, intercept_low = subtract_product(
                intercept, intercept_low, shift[i], 0.0, b[i], b_low[i]
            )
    return b, add(intercept, intercept_low, b[0], b_low[0])[0] if last else 0.0
