"""Analysis of variance: types I and II from the cross-products, and the F test of two nested models."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from olserve_core.design import Design, TermColumns
from olserve_core.diagnostics.plain import solution_of
from olserve_core.errors import InputError, Notice, listing
from olserve_core.metrics import defined
from olserve_core.moments import Solution, solve
from olserve_core.moments.coordinates import Coordinates
from olserve_core.parallel import single_threaded_blas
from olserve_core.prediction.model import Model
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
    """The last row is `Residuals`."""

    rows: tuple[AnovaRow, ...]
    warnings: tuple[Notice, ...]


@single_threaded_blas()
def anova(model: Model, type: int = 1) -> Anova:
    """Type 1 adds the terms in order, as R's `anova` does.

    Type 2 adds each after all the others that do not contain it, as car's `Anova` does.
    """
    if type not in (1, 2):
        raise InputError("invalid_request", "type must be 1 (sequential) or 2 (each term after the others).")
    solution = solution_of(model, "sums of squares", dense=True)
    shares = [
        (term.label, _share(solution, term) if type == 1 else _after_the_others(model, solution, term))
        for term in model.layout.terms
    ]
    return _table(model, shares, type == 2)


def nested_anova(model: Model, other: Model, data: Data, other_data: Data | None = None) -> Anova:
    """The F test of what the larger model adds to the smaller, given their dataset. The order is free."""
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
    return _table(large, [(label or ("(Intercept)" if df else "(none)"), (df, np.square(gain).sum()))], True)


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


def _table(model: Model, shares: list[tuple[str, tuple[int, float]]], keep_empty: bool) -> Anova:
    """R leaves out a term that adds no degree of freedom, and car keeps it."""
    rss, df_residual = model.fit.rss, int(model.fit.df_residual)
    variance = rss / df_residual if df_residual else np.nan

    def row(term: str, df: int, sum_sq: float) -> AnovaRow:
        if df == 0:
            return AnovaRow(term, 0, None, None, None, None)
        f_value = sum_sq / df / (variance or np.nan)
        p_value = special.fdtrc(df, df_residual, f_value)
        return AnovaRow(term, df, float(sum_sq), float(sum_sq / df), defined(f_value), defined(p_value))

    rows = [row(term, df, sum_sq) for term, (df, sum_sq) in shares if df or keep_empty]
    last = AnovaRow("Residuals", df_residual, rss, defined(variance), None, None)
    return Anova((*rows, last), tuple(_warnings(model, (term for term, (df, _) in shares if not df))))


def _warnings(model: Model, empty: Iterable[str]) -> Iterator[Notice]:
    if terms := list(empty):
        yield Notice("aliased", f"The other terms determine {listing(terms)}, so there is nothing to test.")
    if model.fit.df_residual == 0 or model.fit.rss == 0:
        yield Notice("perfect_fit", "The model fits every row exactly, so F tests are undefined.")
    if model.recipe.covariance != "classical":
        yield Notice(
            "classical_tests",
            f"Sums of squares assume equal, independent errors. These tests do not use the model's "
            f"{model.recipe.covariance} covariance, as its coefficient table and overall F test do.",
        )
