"""Holdout and k-fold validation on a partitioned table.

Rows that fit in memory are gathered, and validated as any others. Of more, every refit still uses all its
training rows, through one pass for each repeat, and is scored on its held-out rows in a seeded sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from olserve_core.design.splits import Scheme, Split
from olserve_core.moments import Moments, Sample, Scope
from olserve_core.partitions import PartitionedDesign, PartitionedTable, needs_sample
from olserve_core.partitions.gathering import sample_notices
from olserve_core.partitions.keys import Folds
from olserve_core.partitions.sampling import sample_where
from olserve_core.prediction.model import Model
from olserve_core.procedures.refit import Refit, is_estimable
from olserve_core.progress import Progress, portion, silent
from olserve_core.validation.study import run
from olserve_core.validation.validating import Validation, ValidationStudy

_MOST_FOLDS = 100
_SAMPLED = "Each refit used all its training rows. The metrics and the observations come"


def require_streamable(scheme: Scheme) -> None:
    if scheme.method not in ("holdout", "kfold"):
        raise needs_sample(f"Unlike holdout and kfold, the method {scheme.method}")


def validate_partitions(
    model: Model, table: PartitionedTable, scheme: Scheme, by: Sequence[str] = (), progress: Progress = silent
) -> Validation:
    require_streamable(scheme)
    if model.estimate.pricing:
        return _on_sample(model, table, scheme, by, progress)
    also = (*by, *filter(None, (scheme.group, scheme.fold_column, scheme.stratify)))
    design = model.recipe.prepare(table, model.blueprint.learned, portion(progress, 0, 0.2), also)[0]
    assert isinstance(design, PartitionedDesign)
    study = ValidationStudy(model, design.sampled(), scheme, by)
    progress = portion(progress, 0.3, 1)
    found = run(study, progress) if design.fits_in_memory else _streamed(study, design, progress)
    return replace(found, held_out=replace(found.held_out, column=None))


def _on_sample(
    model: Model, table: PartitionedTable, scheme: Scheme, by: Sequence[str], progress: Progress
) -> Validation:
    """A price model needs its rows together, and so was itself fitted on a sample."""
    recipe = model.recipe
    sample, n_rows = sample_where(table, recipe.where, recipe.seed, portion(progress, 0, 0.1))
    study = ValidationStudy(model, recipe.prepare(sample, model.blueprint.learned)[0], scheme, by)
    study.subjects[0].has_all_rows = sample.n_rows == table.n_rows
    found = run(study, portion(progress, 0.1, 1))
    warnings = *sample_notices("The refits and the metrics come", sample.n_rows, n_rows), *found.warnings
    return replace(found, held_out=replace(found.held_out, column=None), warnings=warnings)


def _streamed(study: ValidationStudy, design: PartitionedDesign, progress: Progress) -> Validation:
    (subject,) = study.subjects
    numbers = range(len(study.splits))
    found = study.combine([[subject.tally(_refits(study, design, progress), numbers, study.scheme)]])
    return replace(
        found,
        n_obs=len(design),
        folds=tuple(replace(fold, n_test=len(design) - fold.n_train) for fold in found.folds),
        warnings=(*sample_notices(_SAMPLED, found.n_obs, len(design)), *found.warnings),
    )


def _refits(
    study: ValidationStudy, design: PartitionedDesign, progress: Progress
) -> Iterator[tuple[Split, Refit]]:
    (subject,) = study.subjects
    n_repeats, n_folds = study.splits.n_repeats, len(study.splits.labels)
    if n_folds > _MOST_FOLDS:
        raise needs_sample(f"With over {_MOST_FOLDS} folds, validation")
    for repeat in range(n_repeats):
        splits = list(study.splits.each(range(repeat * n_folds, (repeat + 1) * n_folds)))
        folds = _folds(study, splits, repeat)
        moments = design.fold_moments(folds, portion(progress, repeat / n_repeats, (repeat + 1) / n_repeats))
        for fold, split in enumerate(splits):
            training = design.without(folds, fold, reduce(add, moments[:fold] + moments[fold + 1 :]))
            sample = _Outside(subject.scope, split.test, Sample(Scope(training)))
            refit = subject.procedure(sample, lambda share: progress(0))
            if refit.may_lack_levels:
                sample.vouch_for(split.test[is_estimable(refit, split.test)])
            yield split, refit


def _folds(study: ValidationStudy, splits: list[Split], repeat: int) -> Folds:
    """The sample's rows and groups are dealt as in memory, and the others at random. Holdout tests fold 0."""
    scheme, held = study.scheme, study.design
    groups = {*filter(None, (scheme.group, study.subjects[0].model.recipe.group))}
    if len(groups) > 1 and not scheme.fold_column:
        raise needs_sample("Keeping two kinds of group whole")
    seed = scheme.seed, repeat + 1
    folds = Folds.even(len(splits), seed, scheme.fold_column or next(iter(groups), None))
    if scheme.method == "holdout":
        folds = replace(folds, edges=(scheme.test_fraction,))
    numbers = np.full(len(held), len(splits))
    for fold, split in enumerate(splits):
        numbers[split.test] = fold
    return replace(folds.following(held.source.table, held.rows, numbers), is_column=bool(scheme.fold_column))


class _Outside(Sample):
    """The sample's rows outside a fold, which stand for all such rows: its moments are the `whole`'s."""

    def __init__(self, scope: Scope, test: np.ndarray, whole: Sample) -> None:
        super().__init__(scope, left_out=test)
        self._whole = whole
        self.design = whole.design

    def moments(self, precise: bool = False, progress: Progress = silent) -> Moments:
        return self._whole.moments(precise, progress)

    def vouch_for(self, positions: np.ndarray) -> None:
        """These rows' levels were trained on, even if not by any row of the sample."""
        self.positions = (self.counts > 0).nonzero()[0]
        self.counts[positions] = 1
