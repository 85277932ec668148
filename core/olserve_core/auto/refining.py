"""The rounds after the main effects, each of which looks at what the model so far gets wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.auto.held import Held, moments_of
from olserve_core.auto.products import Screen
from olserve_core.auto.stepping import step_through
from olserve_core.formula import Term
from olserve_core.moments import Moments, solve
from olserve_core.progress import Progress, portion

_ROUNDS = 3
_MOST_PRODUCTS, _ROWS_PER_PRODUCT = 100, 8
_HALF_WEIGHT = 2.2
"""The residual, in median absolute residuals, at which a row counts for half."""
_MOST_SWING = 2
"""The most that one column's effect may vary, in standard deviations of the response."""


@dataclass(frozen=True)
class _Fit:
    """Terms, with their Moments and the coefficients of its columns."""

    terms: list[Held]
    moments: Moments
    coefficients: np.ndarray

    @classmethod
    def of(cls, terms: list[Held], moments: Moments, inside: Sequence[int]) -> _Fit:
        """The fit of some of a Moments's terms."""
        edges = np.cumsum([1, *(len(each.values) for each in terms)])
        kept = np.array([0, *(c for t in inside for c in range(edges[t], edges[t + 1])), edges[-1]])
        moments = moments.take(kept)
        return cls([terms[t] for t in inside], moments, solve(moments, np.arange(len(kept) - 1)).coefficients)

    def residuals(self, response: np.ndarray) -> np.ndarray:
        left = response - self.coefficients[0]
        columns = (column for each in self.terms for column in each.values)
        for coefficient, column in zip(self.coefficients[1:], columns):
            left -= coefficient * column
        return left


def refine(
    main: list[Held],
    forms: list[Held],
    response: np.ndarray,
    weights: np.ndarray,
    n: int,
    n_kept: int,
    progress: Progress,
) -> list[Term]:
    """The terms, in a formula's order. The rows count for `n`, and the first `n_kept` main effects stay.

    Rows with large residuals count for less, so that terms are not spent on explaining a few odd prices.
    """
    screen, response = Screen(forms, main, weights), response - response.mean()
    fit = _Fit.of(main, moments_of(main, response, weights, n), range(len(main)))
    for done in range(_ROUNDS):
        residuals = fit.residuals(response)
        # Where most rows are fitted exactly, the others are not odd, but what is left to explain.
        typical = max(np.median(np.abs(residuals)), residuals.std() / 3) or 1
        robust = weights / (1 + (residuals / (_HALF_WEIGHT * typical)) ** 2)
        n_started, n_products = len(fit.terms), min(n // _ROWS_PER_PRODUCT, _MOST_PRODUCTS)
        offered = fit.terms + screen.offer(fit.terms, robust * residuals, n_products)
        moments = moments_of(offered, response, robust, n)
        widths, tolls = [len(each.values) for each in offered], [each.toll for each in offered]
        share = portion(progress, done / _ROUNDS, (done + 1) / _ROUNDS)
        inside = step_through(moments, widths, tolls, n_started, n_kept, share)
        fit = _Fit.of(offered, moments, inside)
        if inside == list(range(n_started)):
            break
    while (swinging := _swinging(fit)) is not None:
        fit = _Fit.of(fit.terms, fit.moments, [t for t in range(len(fit.terms)) if t != swinging])
    return sorted((each.term for each in fit.terms), key=lambda term: len(term.variables))


def _swinging(fit: _Fit) -> int | None:
    """The last term of a column whose effect is enormous, and cancelled by that of a near copy."""
    moments, inputs = fit.moments, [each.inputs for each in fit.terms]
    covariance = moments.matrix() / moments.total_weight - np.outer(moments.means, moments.means)
    owners = np.array([inputs.index(each) for each in inputs], int)
    own = np.repeat(owners, [len(each.values) for each in fit.terms]) == owners[:, None]
    effects = own * fit.coefficients[1:-1]
    variances = ((effects @ covariance[1:-1, 1:-1]) * effects).sum(axis=1)
    return max(np.flatnonzero(variances > _MOST_SWING**2 * covariance[-1, -1]).tolist(), default=None)
