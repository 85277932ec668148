"""Least squares from a Gram, by Cholesky in column order: of two dependent columns, the later is aliased."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from olserve_core.fitting.double_double import add, divide, square_root, subtract_product
from olserve_core.fitting.gram import Gram
from olserve_core.kernels import kernel
from olserve_core.progress import Progress, silent

ALIAS_TOLERANCE = 1e-11
"""A column is aliased when this share of its length, or less, lies outside the earlier columns."""
_ROUGH_TOLERANCE = 1e-5
"""The least such share that a Gram in plain floats can resolve."""
_INPUT_ROUNDING = 4e-15
"""A remainder this small, against the unshifted values that made it, is the data's own rounding."""
_PANEL = 32
_NORM, _FLOOR, _ROUNDING = range(3)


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
        return inflation_of(self.inverse, self.gram.norms)

    @property
    def estimates(self) -> np.ndarray:
        """`coefficients` for the unshifted columns."""
        return np.append(self.intercept, self.coefficients[1:])

    def unshift(self, root: np.ndarray) -> np.ndarray:
        """Turn L, with LL' the covariance of `coefficients`, into the same for `estimates`."""
        return np.vstack([root[0] - self.gram.shift @ root, root[1:]])


def solve(gram: Gram, columns: np.ndarray, progress: Progress = silent) -> Solution:
    """Fit on some columns, taken in the order given. Where the Gram is shifted, the first must be 0."""
    low = gram.hi[:0] if gram.lo is None else gram.lo
    size = len(columns) + 1
    hi, lo = np.zeros((size, size)), np.zeros((size, size))  # NumPy asks for huge pages, and Numba does not
    order, limits = _arrange(gram.hi, low, gram.norms, gram.shift, np.asarray(columns, np.intp), hi, lo)
    for start in range(0, size, _PANEL):
        progress(1 - (1 - start / size) ** 3)
        stop = min(start + _PANEL, size)
        if start and not gram.precise:
            hi[start:stop, start:] -= hi[:start, start:stop].T @ hi[:start, start:]
        _factor_rows(hi, lo, 0 if gram.precise else start, start, stop, limits, gram.n, gram.precise)
    coefficients, intercept, rank = _back_substitute(hi, lo, order, gram.shift)
    kept, aliased, factor, links, effects = order[:-1], order[:0], hi[:-1, :-1], hi[:-1, :0], hi[:-1, -1]
    if rank < len(kept):
        alive = factor.diagonal() > 0
        kept, aliased, effects, rows = kept[alive], kept[~alive], effects[alive], factor[alive]
        factor, links = rows[:, alive], rows[:, ~alive]
    return Solution(gram, kept, aliased, factor, links, effects, coefficients, intercept, hi.item(-1) ** 2)


@kernel(fastmath={"reassoc"})
def inflation_of(inverse: np.ndarray, norms: np.ndarray) -> float:
    """The largest squared length of a row, times its norm."""
    largest = 0.0
    for i in range(len(inverse)):
        total = 0.0
        for j in range(inverse.shape[1]):
            total += inverse[i, j] * inverse[i, j]
        largest = np.maximum(largest, total * norms[i])
    return largest


@kernel()
def _arrange(
    all_hi: np.ndarray,
    all_lo: np.ndarray,
    norms: np.ndarray,
    shift: np.ndarray,
    columns: np.ndarray,
    hi: np.ndarray,
    lo: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the response, and each one's limits. The upper triangle of their products is copied.

    A plain Gram has an empty `all_lo`.
    """
    size, precise = len(hi), len(all_lo) > 0
    order, limits = np.full(size, len(all_hi) - 1), np.empty((3, size))
    for i in range(size - 1):
        order[i] = columns[i]
    for i, column in enumerate(order):
        for j in range(i, size):
            hi[i, j] = all_hi[column, order[j]]
        for j in range(i, size if precise else 0):
            lo[i, j] = all_lo[column, order[j]]
        limits[_NORM, i] = norm = norms[column]
        limits[_FLOOR, i] = (
            norm * (ALIAS_TOLERANCE if precise else _ROUGH_TOLERANCE) ** 2 if i < size - 1 else 0.0
        )
        limits[_ROUNDING, i] = _INPUT_ROUNDING * np.sqrt(norm + all_hi[0, 0] * shift[column] ** 2)
    return order, limits


@kernel()
def _factor_rows(
    hi: np.ndarray,
    lo: np.ndarray,
    first: int,
    start: int,
    stop: int,
    limits: np.ndarray,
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
            dead = rank >= n or not pivot > limits[_FLOOR, k]
            if precise and not dead and pivot < 1e-6 * limits[_NORM, k]:
                dead = pivot**0.5 <= _rounding_of_remainder(hi, limits[_ROUNDING], k)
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


@kernel()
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


@kernel()
def _back_substitute(
    hi: np.ndarray, lo: np.ndarray, order: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, float, int]:
    """A solution's coefficients, intercept and rank."""
    last, rank = len(hi) - 1, 0
    b, b_low, coefficients = np.zeros(last), np.zeros(last), np.zeros(len(shift))
    intercept, intercept_low = shift[-1], 0.0
    for i in range(last - 1, -1, -1):
        if hi[i, i] > 0:
            rest, rest_low = hi[i, last], lo[i, last]
            for j in range(i + 1, last):
                rest, rest_low = subtract_product(rest, rest_low, hi[i, j], lo[i, j], b[j], b_low[j])
            b[i], b_low[i] = divide(rest, rest_low, hi[i, i], lo[i, i])
            intercept, intercept_low = subtract_product(
                intercept, intercept_low, shift[order[i]], 0.0, b[i], b_low[i]
            )
            coefficients[order[i]], rank = b[i], rank + 1
    if order[0] != 0:
        return coefficients, coefficients[0], rank
    return coefficients, add(intercept, intercept_low, b[0], b_low[0])[0], rank
