"""One round of k-fold predictions, for calibrating a model as it is fitted."""

from collections.abc import Callable
from functools import partial

import numpy as np

from olserve_core.design import Design
from olserve_core.design.groups import group_codes
from olserve_core.design.splits import Scheme, make_splits
from olserve_core.errors import InputError
from olserve_core.estimators import Fit, PriceEstimator
from olserve_core.moments import Sample, Scope
from olserve_core.parallel import in_threads
from olserve_core.procedures import Procedure
from olserve_core.procedures.refit import predict
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe

_MANY_ROWS = 1000
"""From here, leaving out a fifth changes little, and fitting a price model ten times is slow."""


def out_of_fold(procedure: Procedure, scope: Scope, progress: Progress = silent) -> np.ndarray:
    """Predict each row of the scope, on the model's scale, by following the procedure without its fold."""
    scope.total(False)
    return _in_folds(procedure, scope, [], progress)


def fit_and_out_of_fold(procedure: Procedure, sample: Sample, progress: Progress) -> tuple[Fit, np.ndarray]:
    """For a fit that is work for one core: it runs beside its folds."""
    fits = []
    linear = _in_folds(
        procedure, sample.scope, [lambda report: fits.append(procedure(sample, report).fit)], progress
    )
    return fits[0], linear


def _in_folds(
    procedure: Procedure, scope: Scope, others: list[Callable[[Progress], None]], progress: Progress
) -> np.ndarray:
    linear = np.empty(len(scope.design))

    def predict_fold(fold: np.ndarray, report: Progress) -> None:
        linear[fold] = predict(procedure(Sample(scope, left_out=fold), report), fold).linear

    tasks = others + [partial(predict_fold, fold) for fold in folds_of(procedure.recipe, scope.design)]
    in_threads(lambda index, report: tasks[index](report), len(tasks), progress)
    return linear


def folds_of(recipe: Recipe, design: Design) -> list[np.ndarray]:
    """Folds keep the recipe's groups whole, and are fewer if there are too few rows or groups."""
    groups = None if recipe.group is None else group_codes(design, recipe.group)
    n_units = len(design) if groups is None else int(groups.max()) + 1
    if n_units < 2:
        kind = "rows" if groups is None else f"groups in '{recipe.group}'"
        raise InputError("invalid_request", f"Out-of-fold errors need two or more {kind}. Add data.")
    n_folds = min(
        5 if PriceEstimator.applies(recipe, design.layout) and len(design) > _MANY_ROWS else 10, n_units
    )
    splits = make_splits(Scheme(folds=n_folds, seed=recipe.seed), design, groups)
    return [split.test for split in splits.each(range(n_folds))]
