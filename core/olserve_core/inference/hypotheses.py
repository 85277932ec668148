"""Tests of linear hypotheses about the coefficients, as car's `linearHypothesis`, and their covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse, special

from olserve_core.errors import InputError, Notice, did_you_mean, listing
from olserve_core.estimators import Fit
from olserve_core.inference.combinations import (
    Combinations,
    degrees_of_freedom,
    is_estimable,
    standard_errors,
    wald,
    why_no_errors,
)
from olserve_core.inference.equations import equation_of
from olserve_core.limits import MAX_COVARIANCE_NAMES, MAX_FORMULA_LENGTH, MAX_HYPOTHESES
from olserve_core.metrics import defined
from olserve_core.model import FittedModel
from olserve_core.model.summary import reported_columns, t_quantile
from olserve_core.parallel import single_threaded_blas

_DEPENDENT = 1e-10
_NO_JOINT_TEST = Notice(
    "no_joint_test",
    "The hypotheses have no joint test: they contradict each other, one has no error, or there are more of "
    "them than the clusters can measure.",
)


@dataclass(frozen=True)
class Hypothesis:
    """`estimate` is the left side less the right."""

    hypothesis: str
    estimate: float | None
    std_error: float | None
    t_value: float | None
    p_value: float | None
    conf_low: float | None
    conf_high: float | None


@dataclass(frozen=True)
class JointTest:
    """The Wald F test of all the hypotheses at once. `df` counts those that the others do not imply."""

    statistic: float | None
    df: int
    df_residual: float | None
    p_value: float | None


@dataclass(frozen=True)
class Hypotheses:
    rows: tuple[Hypothesis, ...]
    joint: JointTest
    level: float
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Covariance:
    """A coefficient that has no standard error has a row and a column of nulls."""

    names: tuple[str, ...]
    matrix: list[list[float | None]]
    warnings: tuple[Notice, ...]


@single_threaded_blas()
def hypotheses(model: FittedModel, equations: str | Sequence[str], level: float | None = None) -> Hypotheses:
    """`level` is that of the intervals, and by default the model's."""
    texts = [equations] if isinstance(equations, str) else list(equations)
    level = checked_level(model, level)
    if not 1 <= len(texts) <= MAX_HYPOTHESES or sum(map(len, texts)) > MAX_FORMULA_LENGTH:
        message = (
            f"Send 1 to {MAX_HYPOTHESES:,} hypotheses, of up to {MAX_FORMULA_LENGTH:,} characters in all."
        )
        raise InputError("invalid_request", message)
    fit = model.estimate
    columns, multiples, constants = _system(model, texts)
    combinations = sparse.csr_array(multiples) @ fit.unshifting(columns)
    dfs = np.where(multiples != 0, degrees_of_freedom(fit)[columns], np.inf).min(axis=1)
    with np.errstate(all="ignore"):
        estimates = multiples @ fit.estimates[columns] + constants
        errors = standard_errors(model, combinations) + 0 * dfs
        t_values = np.where(errors > 0, estimates / errors, np.nan)
        margins = errors * t_quantile(level, dfs)
        p_values = 2 * special.stdtr(dfs, -np.abs(t_values))
        table = np.array([estimates, errors, t_values, p_values, estimates - margins, estimates + margins])
        joint = _joint(fit, combinations, multiples, constants, estimates + 0 * errors, dfs.min())
    warnings = [*why_no_errors(model)] if np.isnan(errors).any() else []
    if joint.statistic is None:
        warnings.append(_NO_JOINT_TEST)
    if arbitrary := [text for text, is_so in zip(texts, is_estimable(fit, combinations)) if not is_so]:
        message = (
            f"As in the table of coefficients, the aliased ones are taken as 0 in {listing(arbitrary)}. So "
            "what is tested includes their effect, which the data cannot tell apart."
        )
        warnings.append(Notice("aliased", message))
    rows = tuple(Hypothesis(text, *map(defined, own)) for text, own in zip(texts, table.T.tolist()))
    return Hypotheses(rows, joint, level, tuple(warnings))


@single_threaded_blas()
def covariance(model: FittedModel, terms: Sequence[str] = ()) -> Covariance:
    """Of all the coefficients, as R's `vcov`, or of those of some terms."""
    table = model.summary.coefficients
    known = dict.fromkeys(row.term for row in table)
    for term in terms:
        if term not in known:
            raise InputError(
                "unknown_term", f"The model has no term '{term[:200]}'.{did_you_mean(term, known)}"
            )
    chosen = [index for index, row in enumerate(table) if not terms or row.term in terms]
    if len(chosen) > MAX_COVARIANCE_NAMES:
        message = f"That is {len(chosen):,} coefficients, and the limit is {MAX_COVARIANCE_NAMES:,}."
        raise InputError("too_many_coefficients", f"{message} Choose some with term.")
    fit = model.estimate
    has_error = np.array([table[index].std_error is not None for index in chosen], bool)
    matrix = np.full((len(chosen), len(chosen)), None)
    if has_error.any():
        combinations = fit.unshifting(reported_columns(model.layout)[chosen][has_error])
        products = fit.covariance_root.covariance_of(combinations)
        matrix[np.ix_(has_error, has_error)] = (products + products.T) / 2
    warnings = [notice for notice in model.warnings if notice.code == "aliased"]
    if any(table[index].std_error is None and not table[index].aliased for index in chosen):
        warnings += why_no_errors(model)
    return Covariance(tuple(table[index].name for index in chosen), matrix.tolist(), tuple(warnings))


def checked_level(model: FittedModel, level: float | None) -> float:
    if level is not None and not 0 < level < 1:
        raise InputError("invalid_request", "level must be between 0 and 1, such as 0.95.")
    return level or model.recipe.level


def _system(model: FittedModel, texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that the hypotheses name, a row of their multiples for each, and each one's constant."""
    table = model.summary.coefficients
    index_of = {row.name: index for index, row in enumerate(table)}
    equations = [equation_of(text, index_of) for text in texts]
    named = sorted({index_of[name] for equation in equations for name in equation if name is not None})
    if aliased := [table[index].name for index in named if table[index].aliased]:
        message = f"Other columns determine {listing(aliased)}, so there is no estimate to test."
        raise InputError("not_estimable", f"{message} Fit the model without one of them.")
    multiples = np.array(
        [[equation.get(table[index].name, 0.0) for index in named] for equation in equations]
    )
    constants = np.array([equation.get(None, 0.0) for equation in equations])
    return reported_columns(model.layout)[named], multiples, constants


def _joint(
    fit: Fit,
    combinations: Combinations,
    multiples: np.ndarray,
    constants: np.ndarray,
    distances: np.ndarray,
    df_residual: float,
) -> JointTest:
    scales = np.abs(multiples).max(axis=1)
    sides = multiples / scales[:, None]
    sides /= np.abs(sides).max(axis=0)
    triangle, order = linalg.qr(sides.T, mode="r", pivoting=True)
    independent = order[: np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)]
    targets = np.nan_to_num(constants / scales)
    implied = sides @ np.linalg.lstsq(sides[independent], targets[independent])[0]
    statistic = np.nan
    if np.isfinite(distances).all() and np.allclose(implied, targets, 0, 1e-9 * np.abs(targets).max()):
        statistic = wald(fit, combinations[independent], distances[independent]) / len(independent)
    p_value = special.fdtrc(len(independent), df_residual, statistic)
    return JointTest(defined(statistic), len(independent), defined(df_residual), defined(p_value))
