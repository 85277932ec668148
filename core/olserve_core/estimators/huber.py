"""Huber's loss by iteratively reweighted least squares, as `rlm` in R's MASS.

The weights depend on the response, so a fold cannot be got by subtraction.
"""

from dataclasses import replace

import numpy as np

from olserve_core.design import Design, Layout
from olserve_core.errors import Notice
from olserve_core.estimators.estimator import Estimator, Fit, Terms
from olserve_core.estimators.least_squares import LeastSquares
from olserve_core.estimators.penalised import Penalised
from olserve_core.moments import Root, Sample, Scope, solve
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe

_THRESHOLD = 1.345
"""In units of the scale. It costs 5% of efficiency when errors are normal."""
_MEDIAN_DEVIATION = 0.6745
_REPORTED_TOLERANCE, _PRICING_TOLERANCE = 1e-9, 1e-7
_MOST_ROUNDS = 200

_ROBUST = Notice(
    "robust_loss",
    "Under Huber's loss, sigma is a robust scale, and the model has no F test, likelihood, AIC or BIC.",
)
_UNSETTLED = Notice("not_converged", f"Huber's weights were still moving after {_MOST_ROUNDS} rounds.")


class Huber(Estimator):
    name = "Huber's loss"

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        super().__init__(recipe, layout)
        self.require_classical()
        self._inner = (Penalised if Penalised.applies(recipe, layout) else LeastSquares)(recipe, layout)

    @classmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool:
        return recipe.loss == "huber"

    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        design = sample.scope.design.take(sample.taken)
        tolerance = _REPORTED_TOLERANCE if sample.final else _PRICING_TOLERANCE
        fit = plain = self._inner.fit(sample, terms)
        residuals, settled = _residuals(design, fit), False
        for count in range(_MOST_ROUNDS):
            progress(1 - 0.85**count)
            scale = float(np.median(np.abs(residuals))) / _MEDIAN_DEVIATION
            if settled := scale <= 1e-12 * np.abs(residuals).max():
                break  # half of the rows are fitted exactly
            weights = _THRESHOLD / np.maximum(np.abs(residuals / scale), _THRESHOLD)
            reweighted = replace(
                design, weights=weights if design.weights is None else weights * design.weights
            )
            fit = self._inner.fit(Sample(Scope(reweighted), final=sample.final), terms, start=fit)
            previous, residuals = residuals, _residuals(design, fit)
            if settled := np.linalg.norm(residuals - previous) <= tolerance * np.linalg.norm(previous):
                break
        rss = float(residuals @ residuals)
        error = _asymptotic_error(residuals, scale, fit.edf)
        return replace(
            fit,
            is_least_squares=False,
            rss=rss,
            ess=plain.ess + plain.rss - rss,
            scale=scale if np.isfinite(error) else None,
            covariance=self._root(sample, terms, fit).scaled(error),
            warnings=(*fit.warnings, _ROBUST, *([] if settled else [_UNSETTLED])),
        )

    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        """The rows keep the weights that they have in the full fit."""
        reduced = self._inner.reduce(replace(fit, covariance=None), terms)
        scale = fit.sigma * (reduced.squares_left / fit.squares_left) ** 0.5 if fit.squares_left > 0 else None
        return replace(reduced, is_least_squares=False, scale=scale)

    def _root(self, sample: Sample, terms: Terms, fit: Fit) -> Root:
        """As in `rlm`, errors follow the design without Huber's weights, in the form of the fit's moments."""
        if not (fit.is_least_squares and sample.final):
            return fit.root
        moments = sample.moments(fit.moments.precise)
        columns = self.layout.columns_of(terms)
        return solve(moments if fit.moments.wide else moments.dense(), columns).root


def _residuals(design: Design, fit: Fit) -> np.ndarray:
    """Times the roots of the rows' own weights."""
    residuals = design.residuals(fit.coefficients, fit.moments.shift)
    return residuals if design.weights is None else residuals * np.sqrt(design.weights)


def _asymptotic_error(residuals: np.ndarray, scale: float, edf: float) -> float:
    """What takes the place of sigma in the standard errors, with Huber's correction for few rows."""
    n = len(residuals)
    inside = np.abs(residuals) <= _THRESHOLD * scale
    if n <= edf or not inside.any():
        return np.nan
    clipped = residuals.clip(-_THRESHOLD * scale, _THRESHOLD * scale)
    correction = 1 + edf * inside.var(ddof=1) / (n * inside.mean() ** 2)
    return float(np.sqrt(clipped @ clipped / (n - edf)) * correction / inside.mean())
