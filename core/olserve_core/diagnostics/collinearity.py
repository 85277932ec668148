"""How far the terms overlap. All of it follows from the moments, without the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from olserve_core.design import Layout
from olserve_core.metrics import defined
from olserve_core.moments import Solution, solve
from olserve_core.moments.numbering import to_narrow, within

_WIDEST_FULL_SVD = 200


@dataclass(frozen=True)
class Inflation:
    """A term's generalised variance inflation factor. `adjusted`, gvif^(1/2df), compares across terms."""

    term: str
    gvif: float | None
    df: int
    adjusted: float | None


def variance_inflation(layout: Layout, solution: Solution) -> tuple[Inflation, ...]:
    """As car's `vif`, on the columns that are not aliased."""
    estimated = estimated_columns(solution)

    def of(label: str, columns: range) -> Inflation:
        inside = within(estimated, columns)
        if not (df := int(inside.sum())):
            return Inflation(label, None, 0, None)
        log = log_gvif(solution, estimated, inside)
        with np.errstate(over="ignore"):
            return Inflation(label, defined(np.exp(log)), df, float(np.exp(log / (2 * df))))

    return tuple(of(term.label, term.columns) for term in layout.terms)


def estimated_columns(solution: Solution) -> np.ndarray:
    return np.setdiff1d(solution.columns, solution.aliased, assume_unique=True)


def log_gvif(solution: Solution, estimated: np.ndarray, inside: np.ndarray) -> float:
    """For the `estimated` columns `inside` a mask: det(their covariance) × det(their centred products).

    A set of columns and the rest have the same factor, so it is taken of whichever is narrow and smaller.
    """
    wide = solution.moments.wide
    sides = estimated[inside], estimated[~inside & (estimated > 0)]
    chosen = min(sides, key=lambda columns: (within(columns, wide).any(), len(columns)))
    has_constant = int(estimated[0] == 0)
    of_covariance = np.linalg.qr(solution.inverse[to_narrow(chosen, wide)].T, mode="r").diagonal()
    of_products = solve(
        solution.moments, np.append(estimated[:has_constant], chosen)
    ).triangle.factor.diagonal()
    return 2 * (np.log(np.abs(of_covariance)).sum() + np.log(of_products[has_constant:]).sum())


def condition_number(solution: Solution) -> float:
    """Belsley's: of the weighted columns, the constant among them, scaled to length 1 but not centred."""
    if solution.rank == 0:
        return np.nan
    moments, root, estimated = solution.moments, solution.root, estimated_columns(solution)
    shift, size = moments.shift, len(moments.shift)
    squares = moments.diagonal + moments.total_weight * shift * (shift + 2 * moments.means)
    lengths = np.sqrt(squares[estimated])[:, None]

    def spread_out(rows: np.ndarray) -> np.ndarray:
        result = np.zeros((size, rows.shape[1]))
        result[estimated] = rows
        return result

    def products(vectors: np.ndarray) -> np.ndarray:
        """X'X of the scaled columns, where X = Z + 1 shift'."""
        weights = spread_out(vectors / lengths)
        weights[0] += shift @ weights
        sums = moments.times(weights)
        return (sums + shift[:, None] * sums[0])[estimated] / lengths

    def inverse(vectors: np.ndarray) -> np.ndarray:
        weights = spread_out(vectors * lengths)
        solved = root.times(root.transposed_times(weights - shift[:, None] * weights[0]))
        solved[0] -= shift @ solved
        return solved[estimated] * lengths

    return float(np.sqrt(_largest(products, len(estimated)) * _largest(inverse, len(estimated))))


def _largest(times: Callable[[np.ndarray], np.ndarray], size: int) -> float:
    """A symmetric operator's largest eigenvalue, which keeps its digits where the smallest would not."""
    if size <= _WIDEST_FULL_SVD:
        return np.linalg.eigvalsh(times(np.eye(size)))[-1]
    operator = LinearOperator((size, size), lambda vector: times(vector.reshape(-1, 1)), dtype=float)
    start = np.random.default_rng(0).standard_normal(size)
    return eigsh(operator, 1, tol=1e-9, v0=start, return_eigenvectors=False)[0]
