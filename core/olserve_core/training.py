"""From a request and a table to a model: prepare the rows, follow a procedure, and calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from olserve_core.auto.planning import plan
from olserve_core.auto.search import choose_terms
from olserve_core.errors import Notice
from olserve_core.estimators import estimator_for
from olserve_core.metrics import measure
from olserve_core.model.calibration import Calibration
from olserve_core.moments import Sample, Scope
from olserve_core.prediction.model import Model
from olserve_core.procedures import Procedure
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import recipe_of
from olserve_core.selection.selecting import Selection, run_selection
from olserve_core.strategy import Criterion, Method, Strategy
from olserve_core.table import Data, as_table
from olserve_core.validation.out_of_fold import out_of_fold

_POST_SELECTION = Notice(
    "post_selection",
    "The terms were chosen on these same rows, so R² and the p-values flatter the model. "
    "Its metrics and calibrated intervals do not: they repeat the choice without each fold.",
)


def fit(formula: str, data: Data, *, progress: Progress = silent, **options: Any) -> Model:
    """Fit an R formula to a DataFrame or an Arrow table. The options are the fields of `Recipe`."""
    recipe = recipe_of(formula, **options)
    design, dropped = recipe.prepare(data, progress=portion(progress, 0, 0.1))
    sample = Sample.of(design)
    middle = 0.3 if recipe.calibrate else 1
    estimate = estimator_for(recipe, design.layout).fit(
        sample, design.layout.terms, portion(progress, 0.1, middle)
    )
    model = Model.of(recipe, design, dropped, estimate, formula)
    return _calibrated(model, sample.scope, portion(progress, middle, 1))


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
    progress: Progress = silent,
    **options: Any,
) -> Model:
    """Build and choose the terms that predict a column. The other options are those of `fit`."""
    table = as_table(data)
    options |= {"calibrate": True, "automatic": True}
    planned = plan(target, table, recipe_of("", **options), predictors, exclude, portion(progress, 0, 0.05))
    recipe = planned.recipe
    design, dropped = recipe.prepare(table, progress=portion(progress, 0.05, 0.1))
    scope = Scope(design)
    chosen = choose_terms(Sample(scope), recipe.group, portion(progress, 0.1, 0.3))[0].scope.design
    estimate = estimator_for(recipe, chosen.layout).fit(Sample.of(chosen), chosen.layout.terms)
    warnings = (*planned.warnings, _POST_SELECTION)
    model = Model.of(recipe, chosen, dropped, estimate, chosen.layout.formula.text, warnings)
    model = replace(
        model, summary=replace(model.summary, excluded=planned.excluded, set_aside=planned.set_aside)
    )
    return _calibrated(model, scope, portion(progress, 0.3, 1))


def _calibrated(model: Model, scope: Scope, progress: Progress) -> Model:
    """With the metrics and intervals that out-of-fold predictions give, if its recipe asks for them."""
    if not model.recipe.calibrate:
        return model
    design = scope.design
    linear = out_of_fold(Procedure(model.recipe, design.layout), scope, progress)
    response = design.response()
    inverse = model.inverse.for_rows(design)
    with np.errstate(all="ignore"):
        summary = replace(model.summary, metrics=measure(inverse(response), inverse(linear)))
    calibration = Calibration.of(linear, response - linear, design.weights)
    return replace(model, summary=summary, calibration=calibration)
