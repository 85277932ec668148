"""Covariances that allow unequal or clustered errors, as in R's sandwich package and in fixest.

The covariance is R⁻¹MR⁻ᵀ, where the meat M sums the products of the rows' or the clusters' scores in the
coordinates of Q.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from olserve_core.design import Design, Layout
from olserve_core.design.groups import missing_group_notice
from olserve_core.errors import Notice, row_numbers
from olserve_core.estimators.estimator import Fit, Terms
from olserve_core.estimators.scores import ExactRows, Meat, Scoring, cluster_meat, row_meat
from olserve_core.formula import Role
from olserve_core.moments import Root, Solution
from olserve_core.moments.coordinates import Products, squared_lengths
from olserve_core.moments.precision import rounding_of
from olserve_core.progress import Progress
from olserve_core.recipe import Recipe

_FEW_CLUSTERS = 20


class _Undefined(Exception):
    """The covariance does not exist, for the reason in this notice."""


def with_sandwich(fit: Fit, solution: Solution, design: Design, recipe: Recipe, progress: Progress) -> Fit:
    design.source.table.require(*recipe.clusters)
    if fit.df_residual == 0 or solution.rss == 0 or solution.rank == 0:
        return fit
    try:
        return _Sandwich(fit, solution, design).make(recipe, progress)
    except _Undefined as undefined:
        nowhere = Root(np.full((len(solution.inverse), 1), np.nan), solution.moments.wide)
        return replace(fit, covariance=nowhere, warnings=undefined.args)


class _Sandwich:
    """Beside absorbed factors, it is of the other coefficients only. The levels keep classical errors."""

    def __init__(self, fit: Fit, solution: Solution, design: Design) -> None:
        self._fit, self._solution, self._design = fit, solution, design
        self._absorbed = design.layout.terms_in(Role.ABSORBED)
        self._first_axis = 0
        self._root = solution.root
        if self._absorbed:
            self._first_axis = int(np.searchsorted(solution.kept, self._absorbed[-1].columns.stop))
            self._root = solution.root.along(solution.inverse[:, self._first_axis :])
        self._rounding = rounding_of(solution.moments, solution.root)
        self._warnings: list[Notice] = []

    def make(self, recipe: Recipe, progress: Progress) -> Fit:
        fit, design, kind = self._fit, self._design, recipe.covariance
        scoring = Scoring(
            fit.coefficients, fit.moments, self._root, self._solution.root, fit.sigma, self._rounding
        )
        if kind == "cluster":
            found = cluster_meat(design, scoring, recipe.clusters, progress)
            n_clusters = self._n_clusters(found, recipe.clusters)
            n_free = len(design) - fit.edf + found.n_nested
            meat = found.products.times(n_clusters / (n_clusters - 1) * (len(design) - 1) / n_free)
            fit = replace(fit, df=n_clusters - 1)
        else:
            found = row_meat(design, scoring, kind, progress)
            meat = found.products.times(len(design) / fit.df_residual if kind == "HC1" else 1)
        if kind in ("HC2", "HC3") and len(exact := found.exact.rows):
            reason = f"{kind} errors are undefined, because leverage is 1 in {row_numbers(exact)}."
            raise _Undefined(Notice("leverage_one", f"{reason} Merge rare levels with pool(), or use HC1."))
        largest = max(meat.axes.diagonal().max(initial=0), meat.levels.diagonal().max(initial=0))
        if len(meat.axes) and largest <= (self._rounding * fit.sigma) ** 2:
            reason = f"The terms fit each cluster's mean exactly, so {kind} errors are undefined. Use HC1."
            raise _Undefined(Notice("singular_covariance", reason))
        fit = replace(fit, covariance=self._covariance(meat, kind == "cluster" and len(recipe.clusters) == 2))
        if not self._absorbed:
            fit = replace(fit, wald_f=self._wald_f(meat, self._rounding * largest, fit.df))
            fit = self._without_lone_rows(fit, found.exact)
        return replace(fit, warnings=tuple(self._warnings))

    def _n_clusters(self, meat: Meat, names: tuple[str, ...]) -> int:
        """Two-way, that is the lesser."""
        for name, n_clusters, n_missing in zip(names, meat.n_clusters, meat.n_missing):
            if n_clusters == 1:
                reason = f"'{name}' has one value, so clustered errors are undefined."
                raise _Undefined(Notice("few_clusters", f"{reason} Use another group, or HC3."))
            if n_missing:
                self._warnings.append(missing_group_notice(name, n_missing))
        if (n_clusters := min(meat.n_clusters)) < _FEW_CLUSTERS:
            reason = f"With only {n_clusters} clusters, clustered errors tend to be too small."
            self._warnings.append(Notice("few_clusters", reason))
        return n_clusters

    def _covariance(self, meat: Products, is_two_way: bool) -> Root:
        positive, negative = self._by_sign(meat.axes) if is_two_way else (meat.axes, meat.axes[:, :0])
        factor, order = _pivoted_cholesky(positive, -1)
        matrix = self._root.matrix[:, order] @ factor
        n_negative = 0 if len(meat.mixed) else negative.shape[1]
        if n_negative:
            matrix = np.hstack([matrix, self._root.matrix @ negative])
        if self._absorbed:
            classical = self._solution.root.scaled(self._fit.sigma)
            matrix = np.hstack([classical.matrix[:, : self._first_axis], matrix])
            return replace(classical, matrix=matrix, n_negative=n_negative)
        if not len(meat.mixed):
            return replace(self._root.along(matrix), n_negative=n_negative)
        rank = factor.shape[1]
        units = sparse.diags_array(np.sqrt(self._root.own_variances))
        loadings = linalg.solve_triangular(factor[:rank], meat.mixed[:, order[:rank]].T, lower=True).T
        levels = units @ meat.levels @ units
        between = (levels - sparse.diags_array(levels.diagonal())).tocsr()
        return replace(
            self._root,
            matrix=matrix,
            level_variances=levels.diagonal(),
            level_loadings=units @ loadings,
            level_covariances=between if between.nnz else None,
        )

    def _by_sign(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P and N with matrix = P - NN', where P is a true covariance."""
        values, vectors = np.linalg.eigh(matrix)
        is_negative = values < -self._rounding * values.max(initial=0)
        negative = vectors[:, is_negative] * np.sqrt(-values[is_negative])
        if is_negative.any():
            reason = (
                "Two-way clustering gives some combinations of the coefficients a negative variance. Those "
                "have no error, and intervals of predictions err on the wide side. More clusters would help."
            )
            self._warnings.append(Notice("singular_covariance", reason))
        return matrix + negative @ negative.T, negative

    def _wald_f(self, meat: Products, tolerance: float, df: int | None) -> float | None:
        solution, skipped = self._solution, int(self._design.layout.formula.intercept)
        if not (n_slopes := solution.rank - skipped):
            return None
        if df is not None and df < n_slopes:
            statistic = None
        elif len(meat.mixed):
            statistic = self._wald_with_levels(meat, tolerance)
        else:
            slopes = solution.triangle.effects[skipped:, None]
            whitened = _whiten(slopes, meat.axes[skipped:, skipped:], tolerance)
            statistic = None if whitened is None else float(np.square(whitened).sum())
        if statistic is None:
            reason = "There are too few clusters, or rows in some level, to test all the slopes at once."
            self._warnings.append(Notice("singular_covariance", f"{reason} The F test is undefined."))
        return statistic and statistic / n_slopes

    def _wald_with_levels(self, meat: Products, tolerance: float) -> float | None:
        """The squared length of the effects under M⁻¹, less the part that the constant accounts for."""
        moments = self._solution.moments
        ends = np.zeros((len(moments.shift), 2))
        ends[0, 0] = ends[-1, 1] = 1
        on_axes, on_levels = np.split(self._root.transposed_times(moments.times(ends)), [len(meat.axes)])
        diagonal = meat.levels.diagonal()
        is_diagonal = meat.levels.count_nonzero() == np.count_nonzero(diagonal)
        among_levels = diagonal if is_diagonal else meat.levels.toarray()
        if (first := _whiten(np.hstack([on_levels, meat.mixed]), among_levels, tolerance)) is None:
            return None
        on_levels, mixed = np.hsplit(first, [2])
        if (second := _whiten(on_axes - mixed.T @ on_levels, meat.axes - mixed.T @ mixed, tolerance)) is None:
            return None
        constant, effects = np.vstack([on_levels, second]).T
        by_constant = (constant @ effects) ** 2 / (constant @ constant)
        return float(effects @ effects - by_constant * self._design.layout.formula.intercept)

    def _without_lone_rows(self, fit: Fit, lone: ExactRows) -> Fit:
        """A row of leverage 1 has no residual, so its variance would count as 0 in all that rests on it."""
        if not len(lone.rows):
            return fit
        root, covariance = self._root, fit.covariance_root
        dense, *by_level = zip(*lone.parts)
        on_axes = np.vstack(dense)
        on_levels = [sparse.vstack(parts, "csr") for parts in by_level]
        in_axes = squared_lengths([on_axes]) > self._rounding
        unmeasured = root.along(root.matrix @ on_axes[in_axes].T)
        for rows in on_levels:
            loadings = rows[in_axes].toarray().T * np.sqrt(root.own_variances)[:, None]
            unmeasured = replace(unmeasured, level_loadings=loadings)
            is_alone = np.isin(np.arange(len(root.wide)), rows[~in_axes].indices)
            assert covariance.level_variances is not None
            covariance = replace(
                covariance, level_variances=np.where(is_alone, np.nan, covariance.level_variances)
            )
        reason = (
            f"Leverage is 1 in {row_numbers(lone.rows)}, so nothing measures their errors. What "
            "rests on such a row has no robust error or interval. Merge rare levels with pool()."
        )
        self._warnings.append(Notice("leverage_one", reason))
        return replace(fit, covariance=covariance, unmeasured=unmeasured)


def reduced_covariance(full: Root, solution: Solution, layout: Layout, terms: Terms) -> Root | None:
    """That of a fit of fewer terms, whose coefficients are a linear map of the full fit's.

    None without an absorbed factor, since the sandwich did not cover its levels.
    """
    if len(layout.terms_in(Role.ABSORBED)) > sum(term.role == Role.ABSORBED for term in terms):
        return None
    inverse, moments = solution.inverse, solution.moments
    if not np.isfinite(full.matrix).all() or full.wide != moments.wide:
        return None
    if solution.elimination or not moments.wide:  # the levels' means are the same in both fits
        return replace(full, matrix=inverse @ (inverse.T @ solution.narrow.times(full.matrix)))
    assert full.level_variances is not None
    measured = replace(full, level_variances=np.nan_to_num(full.level_variances))
    effects = measured.covariance_of(moments.times(solution.root.expanded).T)
    factor, order = _pivoted_cholesky(effects, -1)
    return solution.root.along(inverse[:, order] @ factor)


def _whiten(vectors: np.ndarray, covariance: np.ndarray, tolerance: float) -> np.ndarray | None:
    """L⁻¹ times some columns, where LL' is a covariance or its diagonal. None if that is singular."""
    if covariance.ndim == 1:
        return vectors / np.sqrt(covariance)[:, None] if covariance.min() > tolerance else None
    if not len(covariance):
        return vectors
    factor, order = _pivoted_cholesky(covariance, tolerance)
    if covariance.diagonal().max() <= tolerance or factor.shape[1] < len(vectors):
        return None
    return linalg.solve_triangular(factor, vectors[order], lower=True)


def _pivoted_cholesky(matrix: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """L with LL' = matrix[order][:, order], as wide as its rank. A tolerance of -1 is LAPACK's own."""
    if not len(matrix):
        return matrix, np.arange(0)
    factor, pivots, rank, _ = linalg.lapack.dpstrf(matrix, tol=tolerance, lower=1)
    return np.tril(factor)[:, :rank], pivots - 1
