"""From a raw table and a target to a calibrated model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from olserve_core.auto.planning import plan
from olserve_core.auto.search import choose_terms
from olserve_core.errors import Notice
from olserve_core.estimate import calibrated, estimate
from olserve_core.model import Model
from olserve_core.parallel import in_threads
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.table import Data, as_table
from olserve_core.validation.out_of_fold import folds_of
from olserve_core.validation.refit import follow, predict
from olserve_core.validation.samples import Sample, Scope

_POST_SELECTION = Notice(
    "post_selection",
    "The terms were chosen on these same rows, so R² and the p-values flatter the model. "
    "Its metrics and calibrated intervals do not: they repeat the choice without each fold.",
)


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
    table, recipe = as_table(data), replace(Recipe("", **options), calibrate=True, automatic=True)
    planned = plan(target, table, recipe, predictors, exclude, portion(progress, 0, 0.05))
    design, dropped = planned.recipe.prepare(table, progress=portion(progress, 0.05, 0.1))
    scope, folds = Scope(design), folds_of(recipe, design)
    if recipe.group is None and len(design) > design.layout.width:  # then the pass outweighs keeping them
        scope.divide(folds, portion(progress, 0.1, 0.2))
    linear, models = np.empty(len(design)), []

    def search(index: int, report: Progress) -> None:
        """On all the rows, and then without each fold. Each is mostly work for one core."""
        if index:
            fold = folds[index - 1]
            linear[fold] = predict(follow(recipe, Sample(scope, left_out=fold), report), fold).linear
            return
        chosen = choose_terms(Sample(scope), recipe.group, portion(report, 0, 0.7))[0].scope.design
        plain, warnings = replace(planned.recipe, calibrate=False), (*planned.warnings, _POST_SELECTION)
        formula = chosen.layout.formula.text
        models.append(estimate(plain, chosen, dropped, formula, warnings, portion(report, 0.7, 1)))

    in_threads(search, 1 + len(folds), portion(progress, 0.2, 1))
    model = calibrated(models[0], design, linear)
    summary = replace(model.summary, excluded=planned.excluded, set_aside=planned.set_aside)
    return replace(model, recipe=planned.recipe, summary=summary)
