"""The hypotheses of an analysis of variance, tested under a robust or clustered covariance.

Each function gives the degrees of freedom and the Wald statistic, which is NaN where it is undefined.
"""

import numpy as np
from scipy import linalg

from olserve_core.design import Design, Layout, TermColumns
from olserve_core.estimators import Fit
from olserve_core.inference.combinations import wald
from olserve_core.moments import Solution
from olserve_core.moments.coordinates import Coordinates
from olserve_core.moments.numbering import within

_COLUMNS_AT_ONCE = 16


def sequential(fit: Fit, solution: Solution, term: TermColumns) -> tuple[int, float]:
    """That the term's effects are 0: its rows of R, times the coefficients. The solution is a dense one."""
    own = within(solution.kept, term.columns)
    combinations = np.zeros((own.sum(), len(fit.coefficients)))
    combinations[:, solution.kept] = np.triu(solution.triangle.factor)[own]
    return len(combinations), wald(fit, combinations, solution.triangle.effects[own])


def after_the_others(fit: Fit, layout: Layout, term: TermColumns) -> tuple[int, float]:
    """As in car: the statistic of the term with those that contain it, less the statistic of those."""
    higher = [other for other in layout.terms if term.term.key < other.term.key]
    (df_both, both), (df_higher, of_higher) = (
        _all_zero(fit, np.array([column for each in terms for column in each.columns], np.int64))
        for terms in ([term, *higher], higher)
    )
    return df_both - df_higher, both - of_higher


def added(
    fit: Fit, large: Design, large_fit: Solution, small: Design, small_fit: Solution
) -> tuple[int, float]:
    """That the large model's fitted values lie in the span of the small one's columns."""
    shared = {small.layout.names[column] for column in small.layout.columns_of()}
    columns = large.layout.columns_of()
    extra = columns[[large.layout.names[column] not in shared for column in columns]]
    df = large_fit.rank - small_fit.rank
    if shared <= set(large.layout.names) and 0 not in extra and len(np.setdiff1d(extra, fit.aliased)) == df:
        return _all_zero(fit, extra)
    in_large = Coordinates(large, large_fit.moments, large_fit.root)
    axes = np.eye(small_fit.root.n_axes)
    spanned = [
        in_large.project(small.times(small_fit.root.times(some), small_fit.moments.shift).T)
        for some in np.array_split(axes, len(axes) // _COLUMNS_AT_ONCE + 1, axis=1)
    ]
    beyond = linalg.null_space(np.hstack(spanned).T, 1e-6)
    combinations = large_fit.moments.times(large_fit.root.times(beyond)).T
    combinations[:, -1] = 0
    return df, wald(fit, combinations, combinations @ fit.coefficients)


def _all_zero(fit: Fit, columns: np.ndarray) -> tuple[int, float]:
    estimated = np.setdiff1d(columns, fit.aliased)
    return len(estimated), wald(fit, fit.unshifting(estimated), fit.estimates[estimated])
