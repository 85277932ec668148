"""Reading model format 1, which held least squares only, as cross-products to be solved again."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from olserve_core.design import Blueprint
from olserve_core.design.census import with_census_of_sums
from olserve_core.design.layout import predictor_layout
from olserve_core.design.response import ResidualLaw
from olserve_core.estimators.least_squares import fit_of
from olserve_core.model.calibration import Calibration
from olserve_core.model.fitted import FittedModel
from olserve_core.model.packing import Packed
from olserve_core.model.summary import Summary
from olserve_core.moments import Moments, Root, solve
from olserve_core.recipe import Recipe


@dataclass(frozen=True)
class _Gram:
    hi: np.ndarray
    lo: np.ndarray | None
    shift: np.ndarray
    norms: np.ndarray
    n: int


@dataclass(frozen=True)
class _Model:
    recipe: Recipe
    summary: Summary
    blueprint: Blueprint
    gram: _Gram
    dataset_columns: tuple[str, ...]
    leverage_limit: float
    robust_root: np.ndarray | None = None
    residual_law: ResidualLaw | None = None
    calibration: Calibration | None = None


def read_format_1[M: FittedModel](text: msgspec.Raw, kind: type[M]) -> M:
    old = msgspec.json.decode(text, type=_Model, dec_hook=_unpack)
    layout = predictor_layout(old.blueprint)
    moments = replace(Moments.of(old.gram.hi, old.gram.shift, old.gram.n, old.gram.lo), norms=old.gram.norms)
    if not moments.is_sound(layout.width):
        raise ValueError("its arrays do not fit its terms")
    fit = fit_of(solve(moments, layout.columns_of()), layout, layout.terms)
    if old.robust_root is not None:
        fit = replace(fit, covariance=Root(old.robust_root))
    sums = (moments.shift + moments.means) * moments.n
    if old.recipe.weights is not None:  # then no sum is a count of rows
        sums[:] = np.nan
    return kind(
        # An automatic recipe listed the candidates of a search. The terms that it chose are now fixed.
        recipe=replace(old.recipe, formula=old.summary.formula) if old.recipe.automatic else old.recipe,
        summary=replace(old.summary, fit=replace(old.summary.fit, edf=fit.edf)),
        blueprint=with_census_of_sums(layout, sums, moments.n),
        estimate=fit,
        dataset_columns=old.dataset_columns,
        leverage_limit=old.leverage_limit,
        residual_law=old.residual_law,
        calibration=old.calibration,
    )


def _unpack(kind: type, value: Any) -> np.ndarray:
    return msgspec.convert(value, Packed).array()
