"""From a raw table and a target to a calibrated model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from olserve_core.auto.planning import plan
from olserve_core.auto.search import choose_terms
from olserve_core.errors import Notice
from olserve_core.estimate import estimate
from olserve_core.model import Model
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.table import Data, as_table
from olserve_core.validation.out_of_fold import folds_of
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
    sample, terms = choose_terms(Sample(scope), recipe.group, portion(progress, 0.2, 0.3))
    chosen = sample.scope.design.with_terms([term.term for term in terms])
    warnings, formula = (*planned.warnings, _POST_SELECTION), chosen.layout.formula.text
    model = estimate(planned.recipe, chosen, dropped, formula, warnings, portion(progress, 0.3, 1), scope)
    return replace(
        model, summary=replace(model.summary, excluded=planned.excluded, set_aside=planned.set_aside)
    )
