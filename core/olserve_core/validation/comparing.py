"""Several models on the same rows, ranked, with each one's paired differences from the best."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from olserve_core.cost import row_seconds
from olserve_core.design.groups import missing_group_warnings
from olserve_core.design.splits import Method, Scheme, final_split
from olserve_core.errors import InputError, Notice, listing
from olserve_core.evaluation.evaluating import actual_responses
from olserve_core.limits import MAX_COMPARED
from olserve_core.metrics import MAE, MAPE, MSE, Metrics, defined, metric_warnings
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options
from olserve_core.progress import Progress, portion, silent
from olserve_core.table import Data, as_table
from olserve_core.validation.freshness import require_new, require_one_unit
from olserve_core.validation.resampling import Resampling, joint_groups
from olserve_core.validation.study import Plan, run
from olserve_core.validation.tally import Tally
from olserve_core.validation.validating import corrected, refit_warnings, spread_of

Metric = Literal["mse", "mae", "mape"]
Verdict = Literal["best", "tie", "worse"]

_SCORES = {"mse": MSE, "mae": MAE, "mape": MAPE}
_MATTERS = {
    "mse": "the largest errors or the totals matter most",
    "mae": "the typical error matters most",
    "mape": "errors in per cent matter most",
}
_CLEAR_ERRORS = 2
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Difference:
    """A model's metric less the best model's, with the standard error of their row-by-row differences."""

    estimate: float | None
    std_error: float | None

    def sign(self, best: float | None) -> int:
        """1 if it is clearly above 0, -1 if it is clearly below, and 0 if it may be chance or rounding."""
        if self.estimate is None or self.std_error is None:
            return 0
        is_clear = abs(self.estimate) > max(_CLEAR_ERRORS * self.std_error, _ROUNDING * (best or 0))
        return int(np.sign(self.estimate)) * is_clear


@dataclass(frozen=True)
class Differences:
    mse: Difference
    mae: Difference
    mape: Difference


@dataclass(frozen=True)
class Standing:
    """`index` is the model's place in the list that was given, from 0."""

    index: int
    rank: int
    verdict: Verdict
    metrics: Metrics
    spread: Metrics | None
    differences: Differences
    n_reduced: int
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class FinalTest:
    """The winner of a three-way split, refitted on the training and validation rows, on the test rows."""

    index: int
    n_test: int
    metrics: Metrics
    n_reduced: int
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Comparison:
    """`n_obs` rows are common to all the models, and `n_held_out` of them were predicted."""

    metric: Metric
    n_obs: int
    n_held_out: int
    ranking: tuple[Standing, ...]
    test: FinalTest | None
    warnings: tuple[Notice, ...]


def compare(
    models: Sequence[Model],
    data: Data,
    method: Method | None = "kfold",
    *,
    metric: Metric = "mse",
    progress: Progress = silent,
    **options: Any,
) -> Comparison:
    """Rank models on resamples of the data that they were fitted on. The options are `Scheme`'s.

    With `method=None`, the data is new, and the models predict it as they are.
    """
    if method is None:
        return run(NewDataStudy(models, data, metric=metric, **options), progress)
    return run(ComparisonStudy(models, data, Scheme(method, **options), metric), progress)


class ComparisonStudy(Resampling):
    def __init__(self, models: Sequence[Model], data: Data, scheme: Scheme, metric: Metric = "mse") -> None:
        _check(models, metric)
        self._metric = metric
        super().__init__(models, data, scheme)

    def combine(self, chunks: Iterable[list[Tally]], progress: Progress = silent) -> Comparison:
        tallies, actual = self.tallies(chunks), self.subjects[0].actual
        scores = [
            corrected(subject.apparent(portion(progress, 0, 0)), tally)
            if self.scheme.method == "bootstrap"
            else tally.pooled(actual)
            for subject, tally in zip(self.subjects, tallies)
        ]
        ranking = tuple(
            replace(
                each,
                warnings=(*refit_warnings(self.subjects[each.index], tallies[each.index]), *each.warnings),
            )
            for each in _rank(scores, tallies, actual, self.groups, self._metric)
        )
        is_three_way = self.scheme.validation_fraction is not None
        test = self._test(ranking[0].index, portion(progress, 0.5, 1)) if is_three_way else None
        message = (
            f"The models were fitted on different rows, so only the {len(actual):,} that all have are used."
        )
        warnings = [*_disagreements(ranking, self._metric), *self.group_warnings]
        if not all(subject.has_all_rows for subject in self.subjects):
            warnings.append(Notice("common_rows", message))
        n_held_out = int(np.count_nonzero(tallies[0].times))
        return Comparison(self._metric, len(actual), n_held_out, ranking, test, tuple(warnings))

    def _test(self, winner: int, progress: Progress) -> FinalTest:
        subject, split = self.subjects[winner], final_split(self.scheme, self.design, self.groups)
        tally = subject.resample([split], range(1), self.scheme, progress)
        metrics = Metrics.of(tally.scores[0]).with_ratios(tally.ratios(subject.actual))
        warnings = (*refit_warnings(subject, tally), *metric_warnings(subject.actual[split.test], metrics))
        return FinalTest(winner, len(split.test), metrics, int(tally.reduced.sum()), warnings)


class NewDataStudy:
    """Nothing is refitted, so there are no chunks. Standard errors follow the groups that the data has."""

    chunk_type = list[Tally]

    def __init__(
        self, models: Sequence[Model], data: Data, group: str | None = None, metric: Metric = "mse"
    ) -> None:
        self._models = models
        self._table = as_table(data)
        self._metric = metric
        _check(models, metric)
        require_one_unit(models)
        responses = [actual_responses(model, self._table) for model in models]
        self._actual = np.where(np.isfinite(responses).all(axis=0), responses[0], np.nan)
        self._groups = [group, *(m.recipe.group for m in models if (m.recipe.group or "") in self._table)]
        if group is not None:
            self._table.require(group)
        self.plan = Plan(0, 0, self._table.n_rows * sum(1e-6 + row_seconds(m.layout) for m in models))

    def run_chunk(self, tasks: range, progress: Progress = silent) -> list[Tally]:
        raise IndexError(tasks)

    def combine(self, chunks: Iterable[list[Tally]], progress: Progress = silent) -> Comparison:
        usable, found, warnings = np.isfinite(self._actual), [], []
        if not usable.all():
            warnings.append(Notice("rows_dropped", f"{(~usable).sum():,} rows have no response."))
        for index, model in enumerate(self._models):
            progress(index / len(self._models))
            require_new(model, self._table, f"Model {index + 1} of the list")
            result = model.predictor.predict(model.predictor.reader.table(self._table), Options())
            reduced = np.zeros(len(usable), bool)
            reduced[
                [row for row, own in result.warnings.items() if any(w.code == "reduced" for w in own)]
            ] = True
            found.append((result.value, result.scored_mean(), reduced))
            if failed := sorted(result.errors):
                usable[failed] = False
                message = (
                    f"Model {index + 1} of the list cannot predict {len(failed):,} rows, so no model is "
                    f"scored on them. Row {failed[0] + 1}: {result.errors[failed[0]].message}"
                )
                warnings.append(Notice("common_rows", message))
        if not len(rows := np.flatnonzero(usable)):
            raise InputError("no_rows", " ".join(["No row can be scored.", *(w.message for w in warnings)]))
        actual, tallies = self._actual[rows], [Tally.empty(len(rows)) for _ in found]
        for tally, (values, means, reduced) in zip(tallies, found):
            tally.record(np.arange(len(rows)), actual, values[rows], means[rows])
            tally.reduced = reduced[rows]
        groups = joint_groups(self._table, rows, self._groups)
        scores = [tally.pooled(actual) for tally in tallies]
        ranking = tuple(_rank(scores, tallies, actual, groups, self._metric))
        warnings += missing_group_warnings(self._table, rows, self._groups)
        disagreements = _disagreements(ranking, self._metric)
        return Comparison(self._metric, len(rows), len(rows), ranking, None, (*disagreements, *warnings))


def _check(models: Sequence[Model], metric: Metric) -> None:
    if metric not in get_args(Metric):
        raise InputError("invalid_request", f"metric must be one of {', '.join(get_args(Metric))}.")
    if not 2 <= len(models) <= MAX_COMPARED:
        raise InputError("invalid_request", f"A comparison takes from 2 to {MAX_COMPARED} models.")
    responses = dict.fromkeys(model.inverse.column or model.blueprint.response for model in models)
    if len(responses) > 1:
        message = f"The models predict different things: {listing(responses)}. Compare models of one column."
        raise InputError("different_responses", message)


def _rank(
    scores: list[np.ndarray],
    tallies: list[Tally],
    actual: np.ndarray,
    groups: np.ndarray | None,
    metric: Metric,
) -> Iterator[Standing]:
    """An undefined metric comes last, and the earlier model wins a tie."""
    order = np.argsort([each[_SCORES[metric]] for each in scores], kind="stable").tolist()
    best, times = tallies[order[0]], tallies[0].times
    for rank, index in enumerate(order, 1):
        tally = tallies[index]
        metrics = Metrics.of(scores[index]).with_ratios(tally.ratios(actual))
        with np.errstate(all="ignore"):
            gaps, absolute = scores[index] - scores[order[0]], tally.absolute - best.absolute
            errors = {
                MSE: _standard_error(tally.squared - best.squared, times, groups),
                MAE: _standard_error(absolute, times, groups),
                MAPE: _standard_error(100 * absolute / np.abs(actual), times * (actual != 0), groups),
            }
        differences = Differences(*(Difference(defined(gaps[at]), defined(se)) for at, se in errors.items()))
        warnings = tuple(metric_warnings(actual[times > 0], metrics))
        own = getattr(metrics, metric)
        is_worse = own is None or getattr(differences, metric).sign(own) > 0
        verdict: Verdict = "best" if rank == 1 else "worse" if is_worse else "tie"
        n_reduced = int(tally.reduced.sum())
        yield Standing(index, rank, verdict, metrics, spread_of(tally), differences, n_reduced, warnings)


def _disagreements(ranking: Sequence[Standing], metric: Metric) -> Iterator[Notice]:
    """For each other metric by which some model clearly beats the winner, the best such model."""
    winner = ranking[0]
    for other in _SCORES:
        own = getattr(winner.metrics, other)
        rivals = [each for each in ranking if getattr(each.differences, other).sign(own) < 0]
        if rivals:
            rival = min(rivals, key=lambda each: getattr(each.metrics, other))
            message = (
                f"Model {winner.index + 1} of the list wins by {metric}, but model {rival.index + 1} is "
                f"clearly better by {other}: {getattr(rival.metrics, other):,.6g} against {own:,.6g}. If "
                f'{_MATTERS[other]}, send "metric": "{other}".'
            )
            yield Notice("metrics_disagree", message)


def _standard_error(sums: np.ndarray, times: np.ndarray, groups: np.ndarray | None) -> float:
    """Of the mean of differences that are summed by row. A row's repeats, or a group's rows, count as one."""
    held = times > 0
    total = times.sum(dtype=float)
    deviations = sums[held] - times[held] * (sums[held].sum() / total)
    if groups is not None:
        deviations = np.bincount(groups[held], deviations)[np.bincount(groups[held]) > 0]
    n = len(deviations)
    return np.sqrt(n / (n - 1) * np.square(deviations).sum()) / total if n > 1 else np.nan
