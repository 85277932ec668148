"""The coefficient table and fit statistics of R's `summary.lm`. What is undefined is None."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
from scipy import special

from olserve_core.design import Design, Dropped, Layout
from olserve_core.design.layout import INTERCEPT
from olserve_core.design.response import Inverse
from olserve_core.errors import Notice, listing
from olserve_core.estimators import Fit
from olserve_core.estimators.estimator import PenaltyPath, Terms
from olserve_core.formula import Role
from olserve_core.metrics import Metrics, defined
from olserve_core.moments.numbering import join_rows
from olserve_core.screening.columns import Exclusion
from olserve_core.screening.target import SetAside


@dataclass(frozen=True)
class Coefficient:
    name: str
    term: str
    estimate: float | None
    std_error: float | None
    t_value: float | None
    p_value: float | None
    conf_low: float | None
    conf_high: float | None
    aliased: bool


@dataclass(frozen=True)
class FitStatistics:
    """Degrees of freedom are whole numbers unless the fit is penalised."""

    n_obs: int
    n_dropped: int
    dropped_by_column: dict[str, int]
    df_model: int | float
    df_residual: int | float
    rss: float
    ess: float
    tss: float
    sigma: float | None
    r_squared: float | None
    adj_r_squared: float | None
    f_statistic: float | None
    f_p_value: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    edf: int | float | None = None
    """The effective number of coefficients."""
    n_clusters: int | None = None
    """With clustered errors. Tests and intervals have one fewer degrees of freedom."""


@dataclass(frozen=True)
class VarianceComponent:
    term: str
    sd: float


@dataclass(frozen=True)
class Importance:
    column: str
    share: float


@dataclass(frozen=True)
class Summary:
    """What a reader sees of a model."""

    formula: str
    terms: tuple[str, ...]
    coefficients: tuple[Coefficient, ...]
    fit: FitStatistics
    warnings: tuple[Notice, ...]
    metrics: Metrics | None = None
    """Out of fold, for a calibrated model."""
    excluded: tuple[Exclusion, ...] | None = None
    set_aside: SetAside | None = None
    variance_components: tuple[VarianceComponent, ...] = ()
    penalty: PenaltyPath | None = None
    importance: tuple[Importance, ...] | None = None


def summarise(
    design: Design,
    dropped: Dropped,
    fit: Fit,
    formula: str,
    level: float,
    warnings: Iterable[Notice],
    inverse: Inverse,
) -> Summary:
    layout = design.layout
    statistics = _statistics(design, dropped, fit)
    notices = [*warnings, *layout.formula.warnings, *design.warnings]
    notices += [*_warnings(layout, fit, statistics), *fit.warnings]
    if inverse.column is None:
        message = (
            f"{layout.blueprint.response} cannot be turned back into one column, so predictions are of it."
        )
        notices.append(Notice("response_not_inverted", message))
    return Summary(
        formula=formula,
        terms=tuple(term.label for term in layout.terms),
        coefficients=_coefficient_table(layout, fit, level),
        fit=statistics,
        warnings=tuple(notices),
        variance_components=tuple(variance_components(layout.terms, fit)),
        penalty=fit.path,
        importance=tuple(starmap(Importance, fit.pricing.importance.items())) if fit.pricing else None,
    )


def reported_columns(layout: Layout) -> np.ndarray:
    """Those that have a row among the coefficients. Absorbed factors take the intercept with them."""
    columns = layout.columns_of(layout.terms_in(Role.FIXED))
    return columns[1:] if layout.terms_in(Role.ABSORBED) else columns


def variance_components(terms: Terms, fit: Fit) -> Iterator[VarianceComponent]:
    """Of the random terms among those of a fit."""
    owners = (term for term in terms for _ in term.penalties)
    for term, penalty in zip(owners, fit.penalties):
        if term.role == Role.RANDOM:
            yield VarianceComponent(term.label, defined(fit.sigma / penalty**0.5 if penalty else 0.0) or 0.0)


def t_quantile(level: float, df: Any) -> Any:
    """The multiple of a standard error that gives a two-sided interval."""
    return -special.stdtrit(df, (1 - level) / 2)


def information(design: Design, rss: Any, rank: Any) -> tuple[Any, Any, Any]:
    """The log-likelihood, AIC and BIC of a fit, or of arrays of them. The variance counts as a parameter."""
    n = len(design)
    with np.errstate(divide="ignore"):
        deviance = n * (np.log(2 * np.pi * rss / n) + 1) - design.log_weights
    return -deviance / 2, deviance + 2 * (rank + 1), deviance + np.log(n) * (rank + 1)


def _coefficient_table(layout: Layout, fit: Fit, level: float) -> tuple[Coefficient, ...]:
    columns = reported_columns(layout)
    estimates = fit.estimates
    estimates[fit.aliased] = np.nan
    estimates = estimates[columns]
    df: Any = fit.df_test
    if fit.df_by_column is not None:
        wide = fit.moments.wide
        df = join_rows(np.full(len(wide), df), fit.df_by_column, wide)[columns]
    with np.errstate(all="ignore"):
        errors = np.sqrt(fit.variances(fit.unshifting(columns))) + 0 * estimates + 0 * df
        t_values = np.where(errors > 0, estimates / errors, np.nan)
    p_values = 2 * special.stdtr(df, -np.abs(t_values))
    margins = errors * t_quantile(level, df)
    table = np.column_stack([estimates, errors, t_values, p_values, estimates - margins, estimates + margins])
    rows = np.where(np.isfinite(table), table, None).tolist()  # type: ignore[call-overload]
    terms = [INTERCEPT] * (0 in columns[:1])
    terms += (label for term in layout.terms_in(Role.FIXED) for label in [term.label] * len(term.columns))
    return tuple(
        Coefficient(layout.names[column], term, *row, aliased=row[0] is None)  # type: ignore[misc]
        for column, term, row in zip(columns.tolist(), terms, rows)
    )


def _statistics(design: Design, dropped: Dropped, fit: Fit) -> FitStatistics:
    n, df = fit.moments.n, fit.df_residual
    intercept = int(design.layout.formula.intercept)
    df_model = fit.edf - intercept
    rss, ess = np.float64(fit.rss), np.float64(fit.ess)
    log_likelihood = aic = bic = f_statistic = np.nan
    with np.errstate(all="ignore"):
        r_squared = ess / (ess + rss)
        adj_r_squared = 1 - rss / (ess + rss) * (n - intercept) / df
        if fit.is_least_squares:
            log_likelihood, aic, bic = information(design, rss, fit.edf)
            f_statistic = ess / df_model / fit.sigma**2 if fit.covariance is None else fit.wald_f or np.nan
    return FitStatistics(
        n_obs=n,
        n_dropped=dropped.n,
        dropped_by_column=dropped.by_column,
        df_model=df_model,
        df_residual=df,
        rss=float(rss),
        ess=float(ess),
        tss=float(ess + rss),
        sigma=defined(fit.sigma),
        r_squared=defined(r_squared),
        adj_r_squared=defined(adj_r_squared),
        f_statistic=defined(f_statistic),
        f_p_value=defined(special.fdtrc(df_model, fit.df_test, f_statistic))
        if np.isfinite(f_statistic)
        else None,
        log_likelihood=defined(log_likelihood),
        aic=defined(aic),
        bic=defined(bic),
        edf=fit.edf,
        n_clusters=None if fit.df is None else fit.df + 1,
    )


def _warnings(layout: Layout, fit: Fit, statistics: FitStatistics) -> Iterator[Notice]:
    if statistics.n_dropped:
        causes = listing([f"{column} ({n:,})" for column, n in statistics.dropped_by_column.items()], 10)
        message = f"Incomplete rows dropped: {statistics.n_dropped:,}. Missing values: {causes}."
        yield Notice("rows_dropped", message)
    absorbed = layout.terms_in(Role.ABSORBED)
    if len(aliased := fit.aliased[fit.aliased >= absorbed[-1].columns.stop] if absorbed else fit.aliased):
        names = listing([layout.names[column] for column in aliased], 20)
        causes = "The absorbed factors or earlier columns" if absorbed else "Earlier columns"
        yield Notice("aliased", f"{causes} determine {names}, so no estimate is possible for that.")
    if not layout.formula.intercept:
        message = "With no intercept, R² is uncentred: it compares the fit with zero, not with the mean."
        yield Notice("uncentred_r_squared", message)
    if statistics.df_residual == 0:
        message = "There are no more rows than coefficients, so errors, tests and intervals are undefined."
        yield Notice("no_residual_df", message)
    elif statistics.tss == 0:
        message = "The response is constant, so R², tests and the likelihood are undefined."
        yield Notice("constant_response", message)
    elif statistics.rss == 0:
        yield Notice(
            "perfect_fit", "The terms determine the response, so tests and the likelihood are undefined."
        )
    elif statistics.df_model == 0 and fit.is_least_squares:
        yield Notice("no_predictors", "The model has no predictors, so there is no F test.")
    elif absorbed and fit.is_least_squares and fit.covariance is not None:
        yield Notice(
            "singular_covariance", "Robust errors do not cover absorbed levels, so there is no F test."
        )
