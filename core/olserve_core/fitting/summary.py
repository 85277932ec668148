"""The coefficient table and fit statistics of R's `summary.lm`. What is undefined is None."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from scipy import special

from olserve_core.design import Design, Dropped, Layout
from olserve_core.design.layout import INTERCEPT
from olserve_core.errors import Notice, listing
from olserve_core.fitting.cholesky import Solution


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
    n_obs: int
    n_dropped: int
    dropped_by_column: dict[str, int]
    df_model: int
    df_residual: int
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


@dataclass(frozen=True)
class Covariance:
    """The covariance of a solution's coefficients as root @ root', and the Wald F statistic from it."""

    root: np.ndarray
    f_statistic: float
    warnings: tuple[Notice, ...] = ()


def defined(value: float) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if isfinite(value) else None


def classical_covariance(solution: Solution, intercept: bool) -> Covariance:
    slopes = solution.effects[intercept:]
    with np.errstate(all="ignore"):
        return Covariance(
            solution.sigma * solution.inverse, slopes @ slopes / len(slopes) / solution.sigma**2
        )


def t_quantile(level: float, df: int) -> float:
    """The multiple of a standard error that gives a two-sided interval."""
    return -float(special.stdtrit(df, (1 - level) / 2))


def coefficient_table(
    layout: Layout, solution: Solution, covariance: Covariance, level: float
) -> tuple[Coefficient, ...]:
    estimates = solution.estimates
    estimates[solution.aliased] = np.nan
    with np.errstate(all="ignore"):
        root = solution.unshift(covariance.root)
        errors = np.sqrt(np.einsum("ij,ij->i", root, root)) + 0 * estimates
        t_values = np.where(errors > 0, estimates / errors, np.nan)
    p_values = 2 * special.stdtr(solution.df_residual, -np.abs(t_values))
    margins = errors * t_quantile(level, solution.df_residual)
    table = np.column_stack([estimates, errors, t_values, p_values, estimates - margins, estimates + margins])
    rows = np.where(np.isfinite(table), table, None).tolist()  # type: ignore[call-overload]
    terms = [INTERCEPT, *(label for term in layout.terms for label in [term.label] * len(term.columns))]
    return tuple(
        Coefficient(layout.names[j], terms[j], *rows[j], aliased=rows[j][0] is None)  # type: ignore[misc]
        for j in layout.columns_of().tolist()
    )


def information(design: Design, rss: Any, rank: Any) -> tuple[Any, Any, Any]:
    """The log-likelihood, AIC and BIC of a fit, or of arrays of them. The variance counts as a parameter."""
    n, log_weights = len(design), 0 if design.weights is None else np.log(design.weights).sum()
    with np.errstate(divide="ignore"):
        deviance = n * (np.log(2 * np.pi * rss / n) + 1) - log_weights
    return -deviance / 2, deviance + 2 * (rank + 1), deviance + np.log(n) * (rank + 1)


def fit_statistics(
    design: Design, dropped: Dropped, solution: Solution, covariance: Covariance
) -> FitStatistics:
    intercept, n, df = design.layout.formula.intercept, solution.gram.n, solution.df_residual
    slopes, rss = solution.effects[intercept:], np.float64(solution.rss)
    ess = slopes @ slopes
    log_likelihood, aic, bic = information(design, rss, solution.rank)
    with np.errstate(all="ignore"):
        r_squared = ess / (ess + rss)
        adj_r_squared = 1 - rss / (ess + rss) * (n - intercept) / df
    f_statistic = covariance.f_statistic if isfinite(covariance.f_statistic) else np.nan
    return FitStatistics(
        n_obs=n,
        n_dropped=dropped.n,
        dropped_by_column=dropped.by_column,
        df_model=len(slopes),
        df_residual=df,
        rss=float(rss),
        ess=float(ess),
        tss=float(ess + rss),
        sigma=defined(solution.sigma),
        r_squared=defined(r_squared),
        adj_r_squared=defined(adj_r_squared),
        f_statistic=defined(f_statistic),
        f_p_value=defined(special.fdtrc(len(slopes), df, f_statistic)),
        log_likelihood=defined(log_likelihood),
        aic=defined(aic),
        bic=defined(bic),
    )


def fit_warnings(layout: Layout, solution: Solution, fit: FitStatistics) -> Iterator[Notice]:
    if fit.n_dropped:
        causes = listing([f"{column} ({n:,})" for column, n in fit.dropped_by_column.items()], 10)
        yield Notice("rows_dropped", f"Incomplete rows dropped: {fit.n_dropped:,}. Missing values: {causes}.")
    if len(solution.aliased):
        names = listing([layout.names[column] for column in solution.aliased], 20)
        yield Notice("aliased", f"Earlier columns determine {names}, so no estimate is possible for that.")
    if not layout.formula.intercept:
        yield Notice(
            "uncentred_r_squared",
            "With no intercept, R² is uncentred: it compares the fit with zero, not with the mean.",
        )
    if fit.df_residual == 0:
        yield Notice(
            "no_residual_df",
            "There are no more rows than coefficients, so errors, tests and intervals are undefined.",
        )
    elif fit.tss == 0:
        yield Notice(
            "constant_response", "The response is constant, so R², tests and the likelihood are undefined."
        )
    elif fit.rss == 0:
        yield Notice(
            "perfect_fit", "The terms determine the response, so tests and the likelihood are undefined."
        )
    elif fit.df_model == 0:
        yield Notice("no_predictors", "The model has no predictors, so there is no F test.")
