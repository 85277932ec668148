"""How far the terms overlap. All of it follows from the triangular factor, without the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import svds

from olserve_core.design import Layout
from olserve_core.fitting import Solution
from olserve_core.fitting.summary import defined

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

    def of(label: str, columns: range) -> Inflation:
        inside = (solution.kept >= columns.start) & (solution.kept < columns.stop)
        if not (df := int(inside.sum())):
            return Inflation(label, None, 0, None)
        log = log_gvif(solution, inside)
        with np.errstate(over="ignore"):
            return Inflation(label, defined(np.exp(log)), df, float(np.exp(log / (2 * df))))

    return tuple(of(term.label, term.columns) for term in layout.terms)


def log_gvif(solution: Solution, inside: np.ndarray) -> float:
    """For the kept columns `inside` a mask: det(their covariance) × det(their centred cross-products)."""
    slopes = solution.kept > 0
    chosen = min(inside, slopes & ~inside, key=np.count_nonzero)  # a set and the rest have the same factor
    blocks = solution.inverse[solution.kept[chosen]].T, solution.factor[:, chosen][slopes]
    return sum(2 * np.log(np.abs(np.diag(np.linalg.qr(block, mode="r")))).sum() for block in blocks)


def condition_number(solution: Solution) -> float:
    """Belsley's: of the weighted columns, the constant among them, scaled to length 1 but not centred."""
    if solution.rank == 0:
        return np.nan
    factor = solution.factor + np.outer(solution.factor[:, 0], solution.gram.shift[solution.kept])
    lengths = np.linalg.norm(factor, axis=0)
    inverse = solution.unshift(solution.inverse)[solution.kept]
    return _norm(factor / lengths) * _norm(inverse * lengths[:, None])


def _norm(matrix: np.ndarray) -> float:
    """The largest singular value, which keeps its digits where the smallest would not."""
    if len(matrix) <= _WIDEST_FULL_SVD:
        return float(np.linalg.norm(matrix, 2))
    start = np.random.default_rng(0).standard_normal(len(matrix))
    return float(svds(matrix, 1, tol=1e-5, v0=start, return_singular_vectors=False)[0])
