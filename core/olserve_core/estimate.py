"""From a recipe and a table to a model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from olserve_core.design import Design, Dropped
from olserve_core.errors import Notice
from olserve_core.fitting import Gram, least_squares, residuals
from olserve_core.fitting.least_squares import leverage_limit
from olserve_core.fitting.robust import robust_covariance
from olserve_core.fitting.summary import classical_covariance, coefficient_table, fit_statistics, fit_warnings
from olserve_core.model import Model, Summary
from olserve_core.prediction.calibration import Calibration
from olserve_core.prediction.response import ResidualLaw, proven_inverse
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.table import Data
from olserve_core.validation.metrics import measure
from olserve_core.validation.out_of_fold import out_of_fold
from olserve_core.validation.samples import Scope


def fit(formula: str, data: Data, *, progress: Progress = silent, **options: Any) -> Model:
    """Fit an R formula to a DataFrame or an Arrow table. The options are the fields of `Recipe`."""
    recipe = Recipe(formula, **options)
    design, dropped = recipe.prepare(data, progress=portion(progress, 0, 0.2))
    return estimate(recipe, design, dropped, formula, progress=portion(progress, 0.2, 1))


def estimate(
    recipe: Recipe,
    design: Design,
    dropped: Dropped,
    formula: str,
    warnings: Iterable[Notice] = (),
    progress: Progress = silent,
    scope: Scope | None = None,
    gram: Gram | None = None,
) -> Model:
    """Fit all of a design's terms: those of the recipe's formula, or those that it chose from a `scope`.

    `gram` is the design's, if that is known.
    """
    if not recipe.calibrate:
        return _estimate(recipe, design, dropped, formula, warnings, gram, progress)
    model = _estimate(recipe, design, dropped, formula, warnings, gram, portion(progress, 0, 0.2))
    linear = out_of_fold(recipe, scope or Scope(design), portion(progress, 0.2, 1))
    return calibrated(model, design, linear)


def calibrated(model: Model, design: Design, linear: np.ndarray) -> Model:
    """The model with the metrics and intervals that its rows' out-of-fold predictions give."""
    response, inverse = design.response(), proven_inverse(design)
    with np.errstate(all="ignore"):
        summary = replace(model.summary, metrics=measure(inverse(response), inverse(linear)))
    return replace(model, summary=summary, calibration=Calibration.of(linear, response - linear))


def _estimate(
    recipe: Recipe,
    design: Design,
    dropped: Dropped,
    formula: str,
    warnings: Iterable[Notice],
    gram: Gram | None,
    progress: Progress,
) -> Model:
    layout = design.layout
    if recipe.covariance == "classical":
        solution = least_squares(design, progress, gram)
        covariance = classical_covariance(solution, layout.formula.intercept)
    else:
        solution = least_squares(design, portion(progress, 0, 0.4), gram)
        covariance = robust_covariance(
            design, solution, recipe.covariance, recipe.group, portion(progress, 0.4, 1)
        )
    statistics = fit_statistics(design, dropped, solution, covariance)
    notices = [
        *warnings,
        *layout.formula.warnings,
        *fit_warnings(layout, solution, statistics),
        *covariance.warnings,
    ]
    inverse = proven_inverse(design)
    if inverse.column is None:
        message = (
            f"{layout.blueprint.response} cannot be turned back into one column, so predictions are of it."
        )
        notices.append(Notice("response_not_inverted", message))
    table = coefficient_table(layout, solution, covariance, recipe.level)
    return Model(
        recipe,
        Summary(formula, tuple(term.label for term in layout.terms), table, statistics, tuple(notices)),
        layout.blueprint,
        solution.gram,
        design.source.table.names,
        leverage_limit(design, solution),
        robust_root=None if recipe.covariance == "classical" else covariance.root,
        residual_law=ResidualLaw.of(residuals(design, solution), design.weights) if inverse.steps else None,
    )
