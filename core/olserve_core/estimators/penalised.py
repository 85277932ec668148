"""Smooths, random effects and monotone fits: least squares with penalties and bounds as its data."""

import numpy as np
lazy from scipy.optimize import nnls

from olserve_core.design import Layout
from olserve_core.errors import InputError, Notice, listing
from olserve_core.estimators.estimator import Estimator, Fit, Terms, intercept_of, total_squares
from olserve_core.estimators.monotone import Monotone
from olserve_core.estimators.reml import Problem, Ridge
from olserve_core.formula import Role
from olserve_core.moments import Moments, Sample, solve
from olserve_core.moments.numbering import from_narrow
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe

_REPORTED_TOLERANCE, _PRICING_TOLERANCE = 1e-6, 1e-5
_MARGIN = 1e-9
"""By this many standard errors a bound is overshot, so that rounding cannot tilt a flat curve backwards."""

_SHRUNK = Notice(
    "penalised",
    "Shrunken coefficients have no standard errors or tests, and the model has no F test, likelihood, AIC or "
    "BIC. To choose between models, compare their errors on held-out rows.",
)


class Penalised(Estimator):
    name = "smooths, random effects or monotone terms"

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        super().__init__(recipe, layout)
        self.require_classical()
        self._monotone = Monotone(layout, recipe.monotone)

    @classmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool:
        return bool(layout.penalties or recipe.monotone)

    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        moments = sample.moments(False, portion(progress, 0, 0.4))
        for term in terms:
            if (
                sample.final
                and term.role == Role.RANDOM
                and term.is_factor
                and len(term.columns) >= moments.n
            ):
                message = f"{term.label} has a level for every row, so it cannot be told from the errors."
                raise InputError("invalid_value", f"{message} Leave it out.")
        return self.solve(moments, terms, portion(progress, 0.4, 1), start, sample.final)

    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        """The penalties are chosen again: a term that another made needless may now matter."""
        return self.solve(fit.moments, terms)

    def solve(
        self,
        moments: Moments,
        terms: Terms,
        progress: Progress = silent,
        start: Fit | None = None,
        final: bool = False,
    ) -> Fit:
        blocks = [block for term in terms for block in term.penalties]
        columns = self.layout.columns_of(terms)
        is_penalised = np.zeros(self.layout.width, bool)
        for block in blocks:
            is_penalised[block.start : block.stop] = True
        free = solve(moments, columns[~is_penalised[columns]])
        moments = free.moments
        problem = Problem(moments, np.setdiff1d(columns, free.aliased, True), blocks, free.rank)
        earlier = None if start is None else np.where(start.penalties, start.penalties, 1e4 * problem.scales)
        ridge = problem.optimise(earlier, _REPORTED_TOLERANCE if final else _PRICING_TOLERANCE, progress)
        effects, binding = bounded(ridge, self._monotone.bounds(moments)[:, problem.kept])
        coefficients = self._monotone.snapped(ridge.coefficients_for(effects), moments)
        rss = ridge.penalised_rss + np.square(effects - ridge.effects).sum()
        rss = max(rss - ridge.charges_of(coefficients).sum(), 0)
        edf = free.rank + ridge.freedom.sum() - _freedom_lost(ridge, binding)
        is_bound = binding.any(axis=0)
        return Fit(
            moments=moments,
            coefficients=coefficients,
            intercept=intercept_of(moments, coefficients),
            root=ridge.root,
            aliased=free.aliased,
            dependencies=free.dependencies,
            edf=float(edf),
            rss=float(rss),
            ess=total_squares(moments, self.layout) - float(rss),
            scale=float(ridge.variance**0.5) if moments.n > free.rank and not len(binding) else None,
            df_by_column=_df_by_column(ridge, terms, is_bound, moments.n - edf) if final else None,
            penalties=tuple(np.where(ridge.is_zero, 0, ridge.penalties).tolist()),
            warnings=(_SHRUNK, *self._binding_warnings(ridge, is_bound)),
        )

    def _binding_warnings(self, ridge: Ridge, is_bound: np.ndarray) -> list[Notice]:
        columns = from_narrow(ridge.problem.kept[is_bound], ridge.problem.moments.wide)
        terms = [term.label for term in self.layout.terms if any(c in term.columns for c in columns.tolist())]
        message = f"The data would take {listing(terms)} the other way, at least in part, so it is held flat."
        return [Notice("monotone_binds", message)] if terms else []


def bounded(ridge: Ridge, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The effects nearest the fit's for which bounds @ b ≥ 0, and the bounds that bind.

    This is the dual problem: the multipliers of the bounds are a non-negative least-squares fit.
    """
    bounds = bounds[bounds.any(axis=1)]
    normals = bounds @ ridge.inverse if len(bounds) else bounds
    if (normals @ ridge.effects >= 0).all():
        return ridge.effects, bounds[:0]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    margins = (
        _MARGIN * (ridge.variance**0.5 + np.abs(ridge.effects).max()) * (np.count_nonzero(bounds, 1) > 1)
    )
    inside = np.linalg.lstsq(normals, margins)[0]
    multipliers = nnls(normals.T, inside - ridge.effects, maxiter=50 * len(normals))[0]
    return ridge.effects + normals.T @ multipliers, bounds[multipliers > 0]


def _freedom_lost(ridge: Ridge, binding: np.ndarray) -> float:
    """The effective degrees of freedom of the directions that the binding bounds fix."""
    if not len(binding):
        return 0.0
    axes = np.linalg.qr((binding @ ridge.inverse).T)[0]
    by_column = ridge.penalties @ ridge.problem.members
    return axes.shape[1] - by_column @ np.square(ridge.inverse @ axes).sum(axis=1)


def _df_by_column(ridge: Ridge, terms: Terms, is_bound: np.ndarray, df_residual: float) -> np.ndarray:
    """A column that is shrunken or at a bound has no test. Beside random effects, Satterthwaite's apply."""
    problem = ridge.problem
    has_random = any(term.role == Role.RANDOM for term in terms)
    tested = ridge.satterthwaite() if has_random else np.full(len(problem.kept), df_residual)
    result = np.full(len(problem.moments.shift) - len(problem.moments.wide), np.nan)
    result[problem.kept] = np.where(is_bound | problem.members.any(axis=0), np.nan, tested)
    return result
