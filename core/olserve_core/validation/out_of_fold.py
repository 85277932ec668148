"""One round of k-fold predictions, for calibrating a model as it is fitted."""

import numpy as np

from olserve_core.design.groups import group_codes
from olserve_core.errors import InputError
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe
from olserve_core.validation.refit import follow, predict
from olserve_core.validation.samples import Sample, Scope
from olserve_core.validation.splits import Scheme, make_splits

_MANY_ROWS = 1000
"""From here, leaving out a fifth changes little, and repeating an automatic search ten times is slow."""


def out_of_fold(recipe: Recipe, scope: Scope, progress: Progress = silent) -> np.ndarray:
    """Predict each row of the recipe's scope, on the model's scale, by following the recipe without its fold.

    Folds keep the recipe's groups whole, and are fewer if there are too few rows or groups.
    """
    design, folds = scope.design, 5 if recipe.automatic and len(scope.design) > _MANY_ROWS else 10
    groups = None if recipe.group is None else group_codes(design, recipe.group)
    n_units = len(design) if groups is None else int(groups.max()) + 1
    if n_units < 2:
        kind = "rows" if groups is None else f"groups in '{recipe.group}'"
        raise InputError("invalid_request", f"Out-of-fold errors need two or more {kind}. Add data.")
    splits = make_splits(Scheme(folds=min(folds, n_units), seed=recipe.seed), design, groups)
    linear = np.empty(len(design))
    for done, split in enumerate(splits.each(range(len(splits)))):
        progress(done / len(splits))
        share = portion(progress, done / len(splits), (done + 1) / len(splits))
        refit = follow(recipe, Sample(scope, left_out=split.test), share)
        linear[split.test] = predict(refit, split.test).linear
    return linear
