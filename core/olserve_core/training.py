"""From a request and a table to a model: prepare the rows, follow a procedure, and calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from olserve_core.auto.planning import Request, plan
from olserve_core.design import Design
from olserve_core.design.response import ResidualLaw
from olserve_core.errors import Notice
from olserve_core.estimators import PriceEstimator, estimator_for
from olserve_core.metrics import measure
from olserve_core.model.calibration import Calibration
from olserve_core.moments import Sample, Scope
from olserve_core.partitions import PartitionedTable
from olserve_core.partitions.gathering import sample_notices
from olserve_core.partitions.sampling import sample_where
from olserve_core.prediction.model import Model
from olserve_core.procedures import Procedure
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe, recipe_of
from olserve_core.selection.selecting import Selection, run_selection
from olserve_core.strategy import Criterion, Method, Strategy
from olserve_core.table import Data, as_table
from olserve_core.validation.out_of_fold import fit_and_out_of_fold, out_of_fold


def fit(formula: str, data: Data, *, progress: Progress = silent, **options: Any) -> Model:
    """Fit an R formula to a DataFrame or an Arrow table. The options are the fields of `Recipe`."""
    return _follow(recipe_of(formula, **options), data, (), progress)


def select(
    formula: str,
    data: Data,
    method: Method = "stepwise",
    criterion: Criterion = "aic",
    *,
    keep: Sequence[str] = (),
    max_size: int | None = None,
    top: int = 1,
    time_limit: float = 60,
    progress: Progress = silent,
    **options: Any,
) -> Selection:
    """Choose among the terms of a formula, and fit the winner. The other options are those of `fit`."""
    kept = (keep,) if isinstance(keep, str) else tuple(keep)
    strategy = Strategy(method, criterion, kept, max_size, top, time_limit)
    recipe = recipe_of(formula, selection=strategy, **options)
    design, dropped = recipe.prepare(data, progress=portion(progress, 0, 0.02))
    middle = 0.3 if recipe.calibrate else 1
    selection = run_selection(recipe, design, dropped, portion(progress, 0.02, middle))
    return replace(selection, model=_calibrated(selection.model, Scope(design), portion(progress, middle, 1)))


def fit_automatic(
    target: str,
    data: Data,
    *,
    predictors: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    time: str | None = None,
    interactions: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Model:
    """Write a price model's formula for a column, and fit it. The other options are those of `fit`."""
    table = as_table(data)
    sampled: Sequence[Notice] = ()
    if isinstance(table, PartitionedTable):
        table, n_rows = sample_where(
            table, options.get("where"), options.get("seed", 0), portion(progress, 0, 0.05)
        )
        sampled = sample_notices("The model, its metrics and its counts of rows come", table.n_rows, n_rows)
    request = Request(target, predictors, exclude, time, interactions)
    options |= {"calibrate": True, "automatic": True}
    planned = plan(request, table, recipe_of("", **options), portion(progress, 0, 0.05))
    model = _follow(planned.recipe, table, (*sampled, *planned.warnings), portion(progress, 0.05, 1))
    return replace(
        model, summary=replace(model.summary, excluded=planned.excluded, set_aside=planned.set_aside)
    )


def _follow(recipe: Recipe, data: Data, warnings: Sequence[Notice], progress: Progress) -> Model:
    if isinstance(data, PartitionedTable):  # preparing reads every row, and may leave no other pass to make
        design, dropped = recipe.prepare(data, progress=portion(progress, 0, 0.6))
        progress = portion(progress, 0.55, 1)
    else:
        design, dropped = recipe.prepare(data, progress=portion(progress, 0, 0.1))
    sample = Sample.of(design)
    estimator = estimator_for(recipe, design.layout)
    if recipe.calibrate and isinstance(estimator, PriceEstimator):
        estimate, linear = fit_and_out_of_fold(
            Procedure(recipe, design.layout), sample, portion(progress, 0.1, 1)
        )
        return _with_errors(
            Model.of(recipe, design, dropped, estimate, recipe.formula, warnings), design, linear
        )
    middle = 0.3 if recipe.calibrate else 1
    estimate = estimator.fit(sample, design.layout.terms, portion(progress, 0.1, middle))
    model = Model.of(recipe, design, dropped, estimate, recipe.formula, warnings)
    return _calibrated(model, sample.scope, portion(progress, middle, 1))


def _noted(model: Model, notices: Sequence[Notice]) -> Model:
    return replace(model, summary=replace(model.summary, warnings=(*model.warnings, *notices)))


def _calibrated(model: Model, scope: Scope, progress: Progress) -> Model:
    if not model.recipe.calibrate:
        return model
    if (design := scope.design.sampled()) is not scope.design:
        model = _noted(
            model, sample_notices("Its metrics and calibration come", len(design), len(scope.design))
        )
        scope = Scope(design)
    linear = out_of_fold(Procedure(model.recipe, design.layout), scope, progress)
    return _with_errors(model, design, linear)


def _with_errors(model: Model, design: Design, linear: np.ndarray) -> Model:
    """With the metrics and intervals that out-of-fold predictions give."""
    response = design.response()
    if model.estimate.pricing:
        calibration = Calibration.following_rows(design, model.estimate, model.recipe.group, linear)
        if model.residual_law:  # its own rows' residuals are too small to give a new row's mean
            model = replace(model, residual_law=ResidualLaw.of(response - linear, design.weights))
    else:
        calibration = Calibration.of(linear, response - linear, design.weights)
    inverse = model.inverse.for_rows(design)
    metrics = measure(inverse(response), *inverse.value_and_mean(linear, model.residual_law))
    summary = replace(model.summary, metrics=metrics)
    return replace(model, summary=summary, calibration=calibration)
