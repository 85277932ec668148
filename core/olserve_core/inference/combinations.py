"""Linear combinations of a fit's coefficients, and Wald tests of them, under the fit's own covariance.

A combination is a row of K, which applies to the coefficients of the shifted columns.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from olserve_core.errors import Notice
from olserve_core.estimators import Fit
from olserve_core.formula import Role
from olserve_core.model import FittedModel
from olserve_core.moments.numbering import join_rows

type Combinations = np.ndarray | sparse.csr_array

_BROKEN_RELATION = 1e-8
_SINGULAR = 1e-12


def is_estimable(fit: Fit, combinations: Combinations) -> np.ndarray:
    """Whether each would be the same whichever of some dependent columns had been dropped."""
    if not len(fit.aliased):
        return np.ones(combinations.shape[0], bool)
    moments, dependencies = fit.moments, fit.dependencies.expanded
    sizes = np.sqrt(moments.norms / moments.total_weight)
    sizes[sizes == 0] = 1
    scales = np.outer(abs(combinations) @ (1 / sizes), np.linalg.norm(dependencies * sizes[:, None], axis=0))
    return (np.abs(combinations @ dependencies) <= _BROKEN_RELATION * scales).all(axis=1)


def standard_errors(model: FittedModel, combinations: Combinations) -> np.ndarray:
    """NaN where the model's covariance does not say, for one of the reasons in `why_no_errors`."""
    fit, layout = model.estimate, model.layout
    if fit.is_biased or fit.similarities:
        return np.full(combinations.shape[0], np.nan)
    variances = fit.variances(combinations)
    if _lacks_level_errors(model):
        is_level = np.zeros(layout.width)
        is_level[layout.columns_of(layout.terms_in(Role.ABSORBED))] = 1
        variances[abs(combinations) @ is_level > 0] = np.nan
    return np.sqrt(np.where(variances >= 0, variances, np.nan))


def why_no_errors(model: FittedModel) -> Iterator[Notice]:
    codes = "penalised", "leverage_one", "singular_covariance", "few_clusters", "no_residual_df"
    reasons = [notice.message for notice in model.warnings if notice.code in codes]
    if model.estimate.similarities:
        reasons = ["The covariance of a price model does not cover what it takes from similar rows."]
    if _lacks_level_errors(model):
        reasons.insert(0, "This model has none for what rests on its absorbed levels. Write them as terms.")
    yield Notice("no_std_error", " ".join(["Some standard errors are undefined.", *reasons]))


def degrees_of_freedom(fit: Fit) -> np.ndarray:
    """Of each column's own test. NaN for a shrunken one, which has none."""
    if fit.df_by_column is None:
        return np.full(len(fit.coefficients), float(fit.df_test))
    wide = fit.moments.wide
    return join_rows(np.full(len(wide), float(fit.df_test)), fit.df_by_column, wide)


def wald(fit: Fit, combinations: Combinations, distances: np.ndarray) -> float:
    """d'V⁻¹d for independent combinations at distances d from their hypotheses. NaN if V is singular."""
    if not len(distances):
        return 0.0
    variances = fit.variances(combinations)
    if len(distances) > (fit.df or np.inf) or not (variances > 0).all():
        return np.nan
    errors = np.sqrt(variances)
    correlations = fit.covariance_root.covariance_of(combinations) / np.outer(errors, errors)
    values, vectors = np.linalg.eigh(correlations)
    if values[0] <= _SINGULAR * values[-1]:
        return np.nan
    return float(np.square(distances / errors @ vectors) @ (1 / values))


def _lacks_level_errors(model: FittedModel) -> bool:
    """A sandwich does not cover absorbed levels, and nothing covers those of several wide factors."""
    layout = model.layout
    is_robust = model.recipe.covariance != "classical"
    return bool(layout.terms_in(Role.ABSORBED)) and (is_robust or len(layout.wide_slots) > 1)
