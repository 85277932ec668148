"""Tests of a model's assumptions. With weights, each tests the weighted residuals, √w × e."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from olserve_core.diagnostics.durbin_watson import durbin_watson
from olserve_core.diagnostics.rows import Influence
from olserve_core.errors import Notice
from olserve_core.metrics import defined
from olserve_core.moments import Sample
from olserve_core.moments.coordinates import Coordinates


@dataclass(frozen=True)
class Hypothesis:
    """A small `p_value` speaks against the `null_hypothesis`. An F test also has `df_residual`."""

    null_hypothesis: str
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    df_residual: int | None = None


@dataclass(frozen=True)
class Assumptions:
    breusch_pagan: Hypothesis = Hypothesis("The errors' variance does not depend on the predictors.")
    jarque_bera: Hypothesis = Hypothesis(
        "The errors have the skewness and kurtosis of a normal distribution."
    )
    durbin_watson: Hypothesis = Hypothesis("The errors of consecutive rows are not positively correlated.")
    reset: Hypothesis = Hypothesis("The square and cube of the fitted values add nothing to the model.")


def check_assumptions(rows: Influence, bend: Bend) -> tuple[Assumptions, list[Notice]]:
    """The tests, and a warning for each that is undefined, unless an exact fit leaves them all so."""
    blank = Assumptions()
    if rows.is_exact:
        return blank, []
    if not rows.is_plain:
        return replace(blank, jarque_bera=_chi_squared(blank.jarque_bera, _jarque_bera(rows.pearson), 2)), []
    statistic, p_value = durbin_watson(rows)
    tests = Assumptions(
        _chi_squared(blank.breusch_pagan, *_breusch_pagan(rows)),
        _chi_squared(blank.jarque_bera, _jarque_bera(rows.pearson), 2),
        replace(blank.durbin_watson, statistic=defined(statistic), p_value=defined(p_value)),
        _reset(blank.reset, bend),
    )
    reasons = [
        (tests.breusch_pagan, "Breusch-Pagan needs two coefficients, and residuals that differ in size."),
        (tests.jarque_bera, "Jarque-Bera needs residuals that differ."),
        (tests.durbin_watson, "Durbin-Watson's p-value needs two residual degrees of freedom."),
        (tests.reset, "RESET needs powers of the fitted values that the terms lack, and rows to spare."),
    ]
    return tests, [Notice("test_undefined", reason) for test, reason in reasons if test.p_value is None]


@dataclass(frozen=True)
class Bend:
    """The part of the weighted residuals that the square and cube of the fitted values explain."""

    explained: np.ndarray
    df: int
    rss: float
    df_residual: int


def find_bend(rows: Influence) -> Bend:
    fit, fitted = rows.fit, rows.fitted
    spanned = (
        np.square(fit.root.transposed_times(fit.moments.means[:, None])).sum() * fit.moments.total_weight
    )
    has_constant = rows.design.layout.formula.intercept or spanned > 1 - 1e-12
    base = fitted - fitted.mean() if has_constant else fitted  # the same span, with more digits
    explained, axes = np.zeros(len(rows)), list[np.ndarray]()
    if rows.is_plain and (size := np.abs(base).max()) > 1e-13 * np.abs(fitted).max():
        base = base / size
        powers = np.array([base * base, base * base * base])
        lengths = np.linalg.norm(powers if rows.scale is None else powers * rows.scale, axis=1)
        for left, length in zip(rows.coordinates.remainders(powers), lengths):
            for axis in axes:
                left = left - (left @ axis) * axis
            if (norm := np.linalg.norm(left)) > 1e-7 * length:
                axes.append(left / norm)
                explained += (axes[-1] @ rows.pearson) * axes[-1]
    rss = float(np.square(rows.pearson - explained).sum())
    return Bend(explained, len(axes), rss, int(fit.df_residual) - len(axes))


def shape_of(values: np.ndarray) -> tuple[float, float]:
    """Skewness and excess kurtosis, from the plain moments."""
    with np.errstate(all="ignore"):
        centred = values - values.mean()
        centred /= np.sqrt(centred @ centred / len(values))
    squares = centred * centred
    return float(squares @ centred / len(values)), float(squares @ squares / len(values) - 3)


def _breusch_pagan(rows: Influence) -> tuple[float, int]:
    """Koenker's form: n × R² from the unweighted fit of the squared residuals on the model's columns."""
    coordinates, rank = rows.coordinates, int(rows.fit.edf)
    if rows.design.weights is not None:
        design = replace(rows.design, weights=None)
        solution = Sample.of(design).solve(design.layout.columns_of())
        coordinates, rank = Coordinates(design, solution.moments, solution.root), solution.rank
    squares = np.square(rows.pearson / rows.fit.sigma)
    squares -= squares.mean()
    if rank < 2 or (variance := squares @ squares / len(rows)) < 1e-20:
        return np.nan, 0
    return np.square(coordinates.project(squares[None])).sum() / variance, rank - 1


def _jarque_bera(residuals: np.ndarray) -> float:
    skewness, kurtosis = shape_of(residuals)
    return len(residuals) * (skewness**2 / 6 + kurtosis**2 / 24)


def _chi_squared(blank: Hypothesis, statistic: float, df: int) -> Hypothesis:
    if np.isnan(statistic):
        return blank
    return replace(blank, statistic=float(statistic), df=df, p_value=float(special.chdtrc(df, statistic)))


def _reset(blank: Hypothesis, bend: Bend) -> Hypothesis:
    if bend.df == 0 or bend.df_residual < 1 or bend.rss == 0:
        return blank
    statistic = float(bend.explained @ bend.explained / bend.df / (bend.rss / bend.df_residual))
    p_value = float(special.fdtrc(bend.df, bend.df_residual, statistic))
    return replace(blank, statistic=statistic, df=bend.df, p_value=p_value, df_residual=bend.df_residual)
