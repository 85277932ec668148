"""Ordinary and weighted least squares, with any absorbed factors."""

from dataclasses import replace

import numpy as np

from olserve_core.design import Layout
from olserve_core.estimators.estimator import Estimator, Fit, Terms, total_squares
from olserve_core.estimators.sandwich import reduced_covariance, with_sandwich
from olserve_core.formula import Role
from olserve_core.moments import Sample, Solution, solve
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe


class LeastSquares(Estimator):
    name = "least squares"

    @property
    def has_closed_leave_one_out(self) -> bool:
        return len(self.layout.wide_slots) <= 1  # the hat values of several wide factors are not known

    @classmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool:
        return True

    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        columns = self.layout.columns_of(terms)
        if not sample.final or self.recipe.covariance == "classical":
            return fit_of(sample.solve(columns, progress), self.layout, terms)
        solution = sample.solve(columns, portion(progress, 0, 0.4))
        fit = fit_of(solution, self.layout, terms)
        return with_sandwich(fit, solution, sample.design, self.recipe, portion(progress, 0.4, 1))

    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        solution = solve(fit.moments, self.layout.columns_of(terms))
        reduced = fit_of(solution, self.layout, terms)
        if fit.covariance is None:
            return reduced
        covariance = reduced_covariance(fit.covariance, solution, self.layout, terms)
        return replace(reduced, covariance=covariance, is_biased=covariance is None, df=fit.df)


def fit_of(solution: Solution, layout: Layout, terms: Terms) -> Fit:
    moments, triangle = solution.moments, solution.triangle
    slopes = triangle.effects[int(layout.formula.intercept) :]
    ess = total_squares(moments, layout) - solution.rss if solution.elimination else slopes @ slopes
    return Fit(
        moments=moments,
        coefficients=solution.coefficients,
        intercept=triangle.intercept,
        root=solution.root,
        aliased=solution.aliased,
        dependencies=solution.dependencies,
        edf=_degrees_of_freedom(solution, terms),
        rss=solution.rss,
        ess=float(ess),
        is_least_squares=True,
    )


def _degrees_of_freedom(solution: Solution, terms: Terms) -> int:
    """As in fixest, each absorbed factor costs its levels less one, even where factors overlap further."""
    absorbed = [term.columns for term in terms if term.role == Role.ABSORBED]
    if not absorbed:
        return solution.rank
    moments = solution.moments
    is_present = moments.diagonal > 1e-10 * moments.norms
    levels = sum(int(is_present[columns.start : columns.stop].sum()) - 1 for columns in absorbed)
    return 1 + levels + int(np.count_nonzero(solution.kept >= absorbed[-1].stop))
