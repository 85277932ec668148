"""Cholesky's factorisation in column order, which passes over a column that the earlier ones determine."""

from typing import NamedTuple

import numpy as np

from olserve_core.kernels import kernel, routine
from olserve_core.moments.double_double import add, divide, square_root, subtract_product
from olserve_core.moments.products import Moments
from olserve_core.progress import Progress

ALIAS_TOLERANCE = 1e-11
"""A column is aliased when this share of its length, or less, lies outside the earlier columns."""
_ROUGH_TOLERANCE = 1e-5
"""The least such share that moments in plain floats can resolve."""
_INPUT_ROUNDING = 4e-15
"""A remainder this small, against the unshifted values that made it, is the data's own rounding."""
_PANEL = 32
_NORM, _FLOOR, _ROUNDING = range(3)


class Triangle(NamedTuple):
    """A fit of the last column on `kept`, with `factor` = R, R'R their products, and `effects` = Q'y.

    `links` continues R over the `aliased` columns. `intercept` is that of the unshifted columns.
    """

    kept: np.ndarray
    aliased: np.ndarray
    factor: np.ndarray
    links: np.ndarray
    effects: np.ndarray
    coefficients: np.ndarray
    intercept: float
    rss: float


def factorise(moments: Moments, columns: np.ndarray, progress: Progress) -> Triangle:
    all_hi, all_lo = moments.parts()
    size = len(columns) + 1
    hi = np.zeros((size, size))  # NumPy asks for huge pages, and Numba does not
    lo = np.zeros((size, size))
    order = np.append(columns, len(all_hi) - 1)
    _arrange(all_hi, order, hi)
    if all_lo is not None:
        _arrange(all_lo, order, lo)
    limits = _limits(moments, order)
    for start in range(0, size, _PANEL):
        progress(1 - (1 - start / size) ** 3)
        stop = min(start + _PANEL, size)
        if start and not moments.precise:
            hi[start:stop, start:] -= hi[:start, start:stop].T @ hi[:start, start:]
        _factor_rows(hi, lo, 0 if moments.precise else start, start, stop, limits, moments.n, moments.precise)
    coefficients = np.zeros(len(all_hi))
    intercept, rank = _back_substitute(hi, lo, order, moments.shift, coefficients)
    rss = hi.item(-1) ** 2
    if rank == len(columns):
        return Triangle(
            columns, columns[:0], hi[:-1, :-1], hi[:-1, :0], hi[:-1, -1], coefficients, intercept, rss
        )
    alive = hi.diagonal()[:-1] > 0
    rows, effects = hi[:-1, :-1][alive], hi[:-1, -1][alive]
    return Triangle(
        columns[alive],
        columns[~alive],
        rows[:, alive],
        rows[:, ~alive],
        effects,
        coefficients,
        intercept,
        rss,
    )


def _limits(moments: Moments, order: np.ndarray) -> np.ndarray:
    """For each column: its norm, the pivot at which it is aliased, and the rounding of its own values."""
    limits = np.empty((3, len(order)))
    limits[_NORM] = norms = moments.norms[order]
    limits[_FLOOR] = norms * (ALIAS_TOLERANCE if moments.precise else _ROUGH_TOLERANCE) ** 2
    limits[_FLOOR, -1] = 0
    if moments.precise:
        limits[_ROUNDING] = _INPUT_ROUNDING * np.sqrt(
            norms + moments.total_weight * moments.shift[order] ** 2
        )
    return limits


@kernel()
def _arrange(products: np.ndarray, order: np.ndarray, upper: np.ndarray) -> None:
    """Copy the upper triangle of the products of some columns."""
    for i in range(len(order)):
        for j in range(i, len(order)):
            upper[i, j] = products[order[i], order[j]]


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
    size = len(hi)
    rank = 0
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


@routine()
def _rounding_of_remainder(factor: np.ndarray, rounding: np.ndarray, k: int) -> float:
    """How much of column k's remainder the rounding of the columns that predict it could account for."""
    b = np.zeros(k)
    total = rounding[k]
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
    hi: np.ndarray, lo: np.ndarray, order: np.ndarray, shift: np.ndarray, coefficients: np.ndarray
) -> tuple[float, int]:
    """Fill in the coefficients, and return the intercept and the rank."""
    last = len(hi) - 1
    rank = 0
    b, b_low = np.zeros(last), np.zeros(last)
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
            coefficients[order[i]] = b[i]
            rank += 1
    if order[0] != 0:
        return coefficients[0], rank
    return add(intercept, intercept_low, b[0], b_low[0])[0], rank
