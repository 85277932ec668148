"""Analysis of variance: types I and II from the cross-products, and the F test of two nested models.

With a robust or clustered covariance the sums of squares stay, and the tests are Wald tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from olserve_core.design import Design, TermColumns
from olserve_core.diagnostics import wald_tables
from olserve_core.diagnostics.plain import solution_of
from olserve_core.errors import InputError, Notice, listing
from olserve_core.estimators import Fit, estimator_for
from olserve_core.metrics import defined
from olserve_core.moments import Sample, Solution, solve
from olserve_core.moments.coordinates import Coordinates
from olserve_core.parallel import single_threaded_blas
from olserve_core.prediction.model import Model
from olserve_core.recipe import CovarianceKind
from olserve_core.table import Data


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float | None
    mean_sq: float | None
    f_value: float | None
    p_value: float | None


@dataclass(frozen=True)
class Anova:
    """The last row is `Residuals`. The F tests use `covariance`, with `df_test` as their denominator's df."""

    rows: tuple[AnovaRow, ...]
    covariance: CovarianceKind
    df_test: int
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class _Test:
    """`wald` is the degrees of freedom and the statistic, where the covariance is not classical."""

    term: str
    df: int
    sum_sq: float
    wald: tuple[int, float] | None


@single_threaded_blas()
def anova(model: Model, type: int = 1) -> Anova:
    """Type 1 adds the terms in order, as R's `anova` does.

    Type 2 adds each after all the others that do not contain it, as car's `Anova` does.
    """
    if type not in (1, 2):
        raise InputError("invalid_request", "type must be 1 (sequential) or 2 (each term after the others).")
    solution = solution_of(model, "sums of squares", dense=True)
    fit, tests = model.estimate, []
    for term in model.layout.terms:
        if type == 1:
            share = _share(solution, term)
            wald = wald_tables.sequential(fit, solution, term) if fit.covariance else None
        else:
            share = _after_the_others(model, solution, term)
            wald = wald_tables.after_the_others(fit, model.layout, term) if fit.covariance else None
        tests.append(_Test(term.label, *share, wald))
    return _table(fit, model.recipe.covariance, tests, type == 2)


def nested_anova(model: Model, other: Model, data: Data, other_data: Data | None = None) -> Anova:
    """The F test of what the larger model adds to the smaller, given their dataset. The order is free.

    It uses the larger one's covariance or, if that is classical, the kind that the smaller one has.
    """
    pairs = [(model, model.design(data)), (other, other.design(data if other_data is None else other_data))]
    (small, small_design), (large, large_design) = sorted(pairs, key=lambda pair: pair[0].estimate.edf)
    small_fit, large_fit = (solution_of(each, "sums of squares") for each in (small, large))
    in_large = Coordinates(large_design, large_fit.moments, large_fit.root)
    _require_same_rows(small_design, large_design)
    if not _spans(in_large, small_design, small_fit):
        raise InputError(
            "not_nested",
            "Neither model contains the other, so no F test applies. Compare their errors on held-out rows.",
        )
    gain = in_large.project(small_design.residuals(small_fit.coefficients, small_fit.moments.shift)[None])
    smaller = {term.term.key for term in small.layout.terms}
    label = " + ".join(term.label for term in large.layout.terms if term.term.key not in smaller)
    df = large_fit.rank - small_fit.rank
    fit, kind = _robust_fit(large, large_design, small)
    wald = (
        wald_tables.added(fit, large_design, large_fit, small_design, small_fit) if fit.covariance else None
    )
    test = _Test(label or ("(Intercept)" if df else "(none)"), df, np.square(gain).sum(), wald)
    return _table(fit, kind, [test], True)


def _robust_fit(large: Model, design: Design, small: Model) -> tuple[Fit, CovarianceKind]:
    kind = small.recipe.covariance
    if large.recipe.covariance != "classical" or kind == "classical":
        return large.estimate, large.recipe.covariance
    recipe = replace(
        large.recipe, covariance=kind, cluster=small.recipe.clusters if kind == "cluster" else ()
    )
    return estimator_for(recipe, design.layout).fit(Sample.of(design), design.layout.terms), kind


def _share(solution: Solution, term: TermColumns) -> tuple[int, float]:
    """The degrees of freedom and the sum of squares that a term adds to the columns before it."""
    own = solution.triangle.effects[
        (solution.kept >= term.columns.start) & (solution.kept < term.columns.stop)
    ]
    return len(own), own @ own


def _after_the_others(model: Model, solution: Solution, term: TermColumns) -> tuple[int, float]:
    key = term.term.key
    own, higher = np.zeros((2, model.layout.width), bool)
    own[term.columns] = True
    for other in model.layout.terms:
        if len(other.term.variables) > len(key) and key < other.term.key:
            higher[other.columns] = True
    is_wide = 2 * (higher | own).sum() > solution.rank  # then refitting is the quicker way
    if is_wide or _frees_an_alias(solution, higher) or _frees_an_alias(solution, higher | own):
        columns = model.layout.columns_of()
        return _share(
            solve(solution.moments, np.append(columns[~(higher | own)[columns]], term.columns)), term
        )
    # Leaving columns out loses the part of the effects that lies along their rows of R⁻¹.
    first, last = solution.kept[higher[solution.kept]], solution.kept[own[solution.kept]]
    if not len(last):
        return 0, 0.0
    lost = linalg.qr_multiply(solution.inverse[np.append(first, last)].T, solution.triangle.effects)[0][
        len(first) :
    ]
    return len(last), lost @ lost


def _frees_an_alias(solution: Solution, left_out: np.ndarray) -> bool:
    """Whether an aliased column that stays depends on one that goes, and so takes its place."""
    stays, lengths = ~left_out[solution.aliased], np.sqrt(solution.moments.norms)
    parts = np.abs(solution.dependencies.matrix[left_out][:, stays]) * lengths[left_out, None]
    return bool((parts > 1e-12 * lengths[solution.aliased[stays]]).any())


def _require_same_rows(one: Design, other: Design) -> None:
    if not np.array_equal(one.rows, other.rows):
        raise InputError(
            "different_rows",
            f"The models were fitted on different rows ({len(one):,} and {len(other):,}). Fit both with the "
            "same where, and one that excludes rows with missing values, such as '!is.na(x)'.",
        )
    own, theirs = (np.ones(len(one)) if each.weights is None else each.weights for each in (one, other))
    if not (np.array_equal(one.response(), other.response()) and np.array_equal(own, theirs)):
        raise InputError(
            "different_rows",
            "The models' rows differ in their response or weights. Fit both with the same dataset, response "
            "and weights, or compare their errors on held-out rows.",
        )


def _spans(large: Coordinates, small: Design, small_fit: Solution) -> bool:
    """Whether the large model can fit a random mixture of the small one's columns, and so each of them."""
    mixture = small_fit.root.times(np.random.default_rng(0).standard_normal((small_fit.root.n_axes, 1)))
    left = large.remainders(small.times(mixture, small_fit.moments.shift).T)
    return bool(np.linalg.norm(left) < 1e-5)


def _table(fit: Fit, covariance: CovarianceKind, tests: list[_Test], keep_empty: bool) -> Anova:
    """R leaves out a term that adds no degree of freedom, and car keeps it."""
    df_residual, df_test = int(fit.df_residual), int(fit.df_test)
    variance = fit.rss / df_residual if df_residual else np.nan

    def row(test: _Test) -> AnovaRow:
        if test.df == 0:
            return AnovaRow(test.term, 0, None, None, None, None)
        df, statistic = test.wald or (test.df, test.sum_sq / (variance or np.nan))
        f_value = statistic / df if df == test.df else np.nan
        p_value = special.fdtrc(df, df_test, f_value)
        sum_sq = float(test.sum_sq)
        return AnovaRow(test.term, test.df, sum_sq, sum_sq / test.df, defined(f_value), defined(p_value))

    rows = [row(test) for test in tests if test.df or keep_empty]
    last = AnovaRow("Residuals", df_residual, fit.rss, defined(variance), None, None)
    return Anova((*rows, last), covariance, df_test, tuple(_warnings(fit, tests, rows)))


def _warnings(fit: Fit, tests: list[_Test], rows: list[AnovaRow]) -> Iterator[Notice]:
    if empty := [test.term for test in tests if not test.df]:
        yield Notice("aliased", f"The other terms determine {listing(empty)}, so there is nothing to test.")
    if fit.df_residual == 0 or fit.rss == 0:
        yield Notice("perfect_fit", "The model fits every row exactly, so F tests are undefined.")
    elif untested := [row.term for row in rows if row.df and row.f_value is None]:
        yield Notice(
            "singular_covariance",
            f"There is no Wald test of {listing(untested)}: there are too few clusters for its columns, or "
            "it rests on an aliased column or on a row of leverage 1. Merge rare levels with pool().",
        )
