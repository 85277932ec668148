"""One model's errors on rows that it did not see, beside those on the rows that it did."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from olserve_core.design import Design
from olserve_core.design.splits import FoldLabel, Method, Scheme
from olserve_core.errors import InputError, Notice, listing
from olserve_core.evaluation.segments import Segment, cut, segment_columns
from olserve_core.metrics import MSE, RMSE, Metrics, defined, mean_and_spread, metric_warnings
from olserve_core.prediction.model import Model
from olserve_core.progress import Progress, silent
from olserve_core.ratios import Ratios, ratio_statistics
from olserve_core.table import Data
from olserve_core.validation.resampling import Resampling, Subject
from olserve_core.validation.study import run
from olserve_core.validation.tally import Tally

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Fold:
    """One split. Holdout and the bootstrap also give `apparent`, the metrics on its own training rows."""

    repeat: int
    fold: FoldLabel
    n_train: int
    n_test: int
    n_reduced: int
    metrics: Metrics
    apparent: Metrics | None


@dataclass(frozen=True)
class Observation:
    """A row held out in several repeats has the mean of its predictions, and no `fold`."""

    row: int
    fold: FoldLabel | None
    actual: float
    predicted: float | None


@dataclass(frozen=True)
class HeldOut:
    """The fields of `Observation` by column. `folds` count from 1, with 0 for none, and may have `labels`."""

    rows: np.ndarray
    folds: np.ndarray
    labels: tuple[FoldLabel, ...]
    actual: np.ndarray
    predicted: np.ndarray
    column: str | None = None
    """Where the data has `actual`, unless that is computed."""

    def __getitem__(self, part: slice) -> HeldOut:
        return HeldOut(
            self.rows[part],
            self.folds[part],
            self.labels,
            self.actual[part],
            self.predicted[part],
            self.column,
        )

    def records(self) -> list[Observation]:
        folds = [self.labels[fold - 1] if self.labels else fold or None for fold in self.folds.tolist()]
        predicted = map(defined, self.predicted.tolist())
        return list(map(Observation, self.rows.tolist(), folds, self.actual.tolist(), predicted))


@dataclass(frozen=True)
class Validation:
    """`spread` is each metric's standard deviation over the splits, if there are several."""

    method: Method
    n_obs: int
    n_held_out: int
    n_reduced: int
    n_zero: int
    metrics: Metrics
    apparent: Metrics
    optimism: Metrics
    spread: Metrics | None
    folds: tuple[Fold, ...]
    segments: tuple[Segment, ...]
    term_frequency: dict[str, float]
    warnings: tuple[Notice, ...]
    held_out: HeldOut

    @property
    def observations(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(vars, self.held_out.records()))


def validate(
    model: Model,
    data: Data,
    method: Method = "kfold",
    *,
    by: Sequence[str] = (),
    progress: Progress = silent,
    **options: Any,
) -> Validation:
    """Follow a model's recipe in resamples of the data that it was fitted on. The options are `Scheme`'s."""
    return run(ValidationStudy(model, data, Scheme(method, **options), by), progress)


class ValidationStudy(Resampling):
    def __init__(self, model: Model, data: Data | Design, scheme: Scheme, by: Sequence[str] = ()) -> None:
        if scheme.validation_fraction is not None:
            raise InputError("invalid_request", "validation_fraction applies only to comparisons.")
        super().__init__([model], data, scheme)
        self._by = segment_columns(self.design.source.table, by)

    def combine(self, chunks: Iterable[list[Tally]], progress: Progress = silent) -> Validation:
        (subject,), (tally,) = self.subjects, self.tallies(chunks)
        apparent = subject.apparent(progress)
        scores = (
            corrected(apparent, tally) if self.scheme.method == "bootstrap" else tally.pooled(subject.actual)
        )
        held_out = self._held_out(subject, tally)
        scored = subject.actual if self.scheme.method == "bootstrap" else held_out.actual
        chosen = dict.fromkeys((term.label for term in self.design.layout.terms), 0) | tally.terms
        with np.errstate(all="ignore"):
            optimism = apparent - scores
        ratios = tally.ratios(subject.actual)
        apparent_ratios = ratio_statistics(subject.actual, subject.fitted)
        return Validation(
            method=self.scheme.method,
            n_obs=len(self.rows),
            n_held_out=len(held_out.rows),
            n_reduced=int(np.count_nonzero(tally.reduced)),
            n_zero=int(np.count_nonzero(scored == 0)),
            metrics=Metrics.of(scores).with_ratios(ratios),
            apparent=Metrics.of(apparent).with_ratios(apparent_ratios),
            optimism=Metrics.of(optimism).with_ratios(Ratios(*np.subtract(apparent_ratios, ratios))),
            spread=spread_of(tally),
            folds=tuple(self._folds(tally)),
            segments=tuple(self._segments(subject, tally)),
            term_frequency={term: n / len(self.splits) for term, n in chosen.items()},
            warnings=(
                *refit_warnings(subject, tally),
                *self.group_warnings,
                *metric_warnings(scored, Metrics.of(scores)),
            ),
            held_out=held_out,
        )

    def _folds(self, tally: Tally) -> Iterator[Fold]:
        for number, (n_train, n_test, n_reduced) in enumerate(tally.sizes.tolist()):
            repeat, fold = divmod(number, len(self.splits.labels))
            metrics = Metrics.of(tally.scores[number])
            apparent = Metrics.of(tally.training[number]) if self.scheme.scores_training else None
            yield Fold(repeat + 1, self.splits.labels[fold], n_train, n_test, n_reduced, metrics, apparent)

    def _segments(self, subject: Subject, tally: Tally) -> Iterator[Segment]:
        if not self._by:
            return
        held = np.flatnonzero(tally.times)
        for column, level, positions in cut(self._by, self.rows[held]):
            part = tally.take(held[positions])
            actual = subject.actual[held[positions]]
            metrics = Metrics.of(part.pooled(actual)).with_ratios(part.ratios(actual))
            yield Segment(column, level, len(positions), metrics)

    def _held_out(self, subject: Subject, tally: Tally) -> HeldOut:
        held = slice(None) if tally.times.all() else np.flatnonzero(tally.times > 0)
        folds = tally.folds[held] * (self.splits.n_repeats == 1)
        labels = () if self.scheme.fold_column is None else tuple(self.splits.labels)
        predicted = tally.predicted[held] / tally.times[held]
        rows = self.design.source.table.places(self.rows[held])
        return HeldOut(rows + 1, folds, labels, subject.actual[held], predicted, subject.column)


def corrected(apparent: np.ndarray, tally: Tally) -> np.ndarray:
    """The apparent scores less Efron's optimism: how much better a fit is on its resample than on all."""
    with np.errstate(all="ignore"):
        scores = apparent - mean_and_spread(tally.training - tally.scores)[0]
        scores[RMSE] = np.sqrt(scores[MSE])
    return scores


def spread_of(tally: Tally) -> Metrics | None:
    return Metrics.of(mean_and_spread(tally.scores)[1]) if len(tally.scores) > 1 else None


def refit_warnings(subject: Subject, tally: Tally) -> Iterator[Notice]:
    design = subject.scope.design
    rows = design.source.table.places(design.rows)
    if len(reduced := rows[tally.reduced] + 1):
        yield Notice(
            "reduced",
            "Some rows have a level that their training rows lacked, and were predicted by the fit without "
            f"the terms that need it: {listing(reduced)}.",
        )
    if len(arbitrary := rows[tally.arbitrary] + 1):
        yield Notice(
            "rank_deficient",
            "A column was constant or aliased in some training rows, and was dropped from their fit. "
            f"That affects the predictions of these rows: {listing(arbitrary)}.",
        )
    if subject.model.recipe.automatic and not subject.model.estimate.pricing:
        yield Notice(
            "fixed_formula",
            "An earlier release chose this model's terms on all the rows. Its formula was treated as fixed, "
            "so these errors are too hopeful. Its own metrics are not. Fit the target again for a new model.",
        )
    if tally.n_saturated:
        yield Notice(
            "saturated_scope",
            f"In {tally.n_saturated:,} resamples the scope fitted the training rows exactly, so the "
            "selection could not start and every term was kept. Use more folds, or fewer terms.",
        )
    if subject.model.inverse.column is None:
        response = subject.model.blueprint.response
        yield Notice("response_not_inverted", f"The metrics are of {response}, which has no inverse.")
