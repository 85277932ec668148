"""Covariances that allow unequal or clustered errors, as in R's sandwich package."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from olserve_core.design import Design
from olserve_core.design.groups import group_codes
from olserve_core.errors import Notice, row_numbers
from olserve_core.fitting.cholesky import Solution
from olserve_core.fitting.coordinates import Coordinates, Parts
from olserve_core.fitting.least_squares import residuals
from olserve_core.fitting.summary import Covariance, classical_covariance
from olserve_core.progress import Progress, portion, silent

_FEW_CLUSTERS = 20
_LONGEST_READ = 1 << 14


def robust_covariance(
    design: Design, solution: Solution, kind: str, group: str | None, progress: Progress = silent
) -> Covariance:
    """R⁻¹MR⁻ᵀ, where the meat M sums the products of the rows' or clusters' scores in Q's coordinates."""
    intercept, n, df = design.layout.formula.intercept, len(design), solution.df_residual
    if df == 0 or solution.rss == 0 or solution.rank == 0:
        return classical_covariance(solution, intercept)
    coordinates, warnings = Coordinates(design, solution), []
    scores = residuals(design, solution) * (1 if design.weights is None else design.weights)
    if kind in ("HC2", "HC3"):
        slack = 1 - coordinates.leverages(design.root_weights(), portion(progress, 0, 0.4))
        if (exact := slack <= coordinates.rounding).any():
            reason = (
                f"{kind} errors are undefined, because leverage is 1 in {row_numbers(design.rows[exact])}."
            )
            return _undefined(
                solution, "leverage_one", f"{reason} Use HC1, or merge rare levels with pool()."
            )
        scores /= slack if kind == "HC3" else np.sqrt(slack)
    progress = portion(progress, 0.4, 1)
    if kind == "cluster" and group is not None:
        codes = group_codes(design, group)
        n_groups = int(codes.max()) + 1
        if n_groups == 1:
            reason = f"'{group}' has one value, so clustered errors are undefined. Use another group, or HC3."
            return _undefined(solution, "few_clusters", reason)
        if n_groups < _FEW_CLUSTERS:
            reason = f"With only {n_groups} clusters, clustered errors tend to be too small."
            warnings.append(Notice("few_clusters", reason))
        meat = _cluster_meat(coordinates, scores, codes, progress) * (
            n_groups / (n_groups - 1) * (n - 1) / df
        )
    else:
        meat = coordinates.products(lambda block: coordinates.rows(block, scores), progress)
        meat *= n / df if kind == "HC1" else 1
    largest = meat.diagonal().max()
    if largest <= (coordinates.rounding * solution.sigma) ** 2:
        reason = f"The terms fit each cluster's mean exactly, so {kind} errors are undefined. Use HC1."
        return _undefined(solution, "singular_covariance", reason)
    slopes = solution.effects[intercept:]
    f_statistic = _wald(slopes, meat[intercept:, intercept:], coordinates.rounding * largest)
    if len(slopes) and np.isnan(f_statistic):
        reason = "There are too few clusters, or rows in some level, to test all the slopes at once."
        warnings.append(Notice("singular_covariance", f"{reason} The F test is undefined."))
    factor, order = _pivoted_cholesky(meat, -1)
    return Covariance(solution.inverse[:, order] @ factor, f_statistic, tuple(warnings))


def _cluster_meat(
    coordinates: Coordinates, scores: np.ndarray, codes: np.ndarray, progress: Progress
) -> np.ndarray:
    """Read the rows cluster by cluster, so that only one block's sums are held at a time."""
    order = np.argsort(codes, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(codes)))

    def sums_of(block: slice) -> Parts:
        """One row for each cluster that starts in the block."""
        first, last = np.searchsorted(starts, [block.start, block.stop])
        cuts = [*range(starts[first], starts[last], _LONGEST_READ), starts[last]]
        sums: Parts = []
        for start, stop in pairwise(cuts):
            positions, ends = order[start:stop], starts[first : last + 1].clip(start, stop) - start
            adder = sparse.csr_array((scores[positions], np.arange(stop - start), ends))
            parts = [adder @ part for part in coordinates.rows(positions)]
            sums = [a + b for a, b in zip(sums, parts)] if sums else parts
        return sums

    return coordinates.products(sums_of, progress)


def _wald(effects: np.ndarray, covariance: np.ndarray, tolerance: float) -> float:
    """The F statistic for the effects all being zero, or NaN if their covariance is singular."""
    if not len(effects) or covariance.diagonal().max() <= tolerance:
        return np.nan
    factor, order = _pivoted_cholesky(covariance, tolerance)
    if factor.shape[1] < len(effects):
        return np.nan
    return float(np.square(solve_triangular(factor, effects[order], lower=True)).mean())


def _pivoted_cholesky(matrix: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """L with LL' = matrix[order][:, order], as wide as its rank. A tolerance of -1 is LAPACK's own."""
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=1)
    return np.tril(factor)[:, :rank], pivots - 1


def _undefined(solution: Solution, code: str, reason: str) -> Covariance:
    return Covariance(np.full((len(solution.coefficients), 1), np.nan), np.nan, (Notice(code, reason),))
