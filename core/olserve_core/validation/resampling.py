"""Taking models through one set of splits, on the rows that they share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from olserve_core.cost import refit_seconds
from olserve_core.design import Design
from olserve_core.design.groups import codes_in, missing_group_warnings
from olserve_core.design.response import ResidualLaw
from olserve_core.design.splits import Scheme, Split, make_splits, require_few
from olserve_core.errors import InputError
from olserve_core.limits import MAX_RESAMPLES
from olserve_core.metrics import score, score_each
from olserve_core.moments import Sample, Scope
from olserve_core.parallel import in_threads, single_threaded_blas
from olserve_core.prediction.model import Model
from olserve_core.procedures import Procedure
from olserve_core.procedures.refit import Refit, predict
from olserve_core.progress import Progress, portion, silent
from olserve_core.table import Data, Table, as_table
from olserve_core.validation.leave_one_out import leave_one_out
from olserve_core.validation.study import Plan
from olserve_core.validation.tally import Tally

_MOST_CELLS_IN_MEMORY = 1 << 25
_BATCH_CELLS = 1 << 16
_THREADED_PRODUCTS = 2e6
_TALLY_ROW_SECONDS = 2e-7
"""To store a row of a chunk's tally, and read it back."""


class Subject:
    """A model, its procedure and scope on the rows in play, and their responses in the column's own units."""

    def __init__(self, model: Model, design: Design, rows: np.ndarray, in_memory: bool) -> None:
        self.model = model
        self.procedure = Procedure(model.recipe, design.layout)
        self.has_all_rows = len(rows) == len(design)
        design = design if self.has_all_rows else design.take(np.searchsorted(design.rows, rows))
        self.scope = Scope(design, in_memory)
        table, name = design.source.table, model.inverse.column
        self._divisors = model.inverse.divisors(table, design.rows)
        self._smears = bool(model.inverse.steps) and not model.estimate.pricing
        """Whether a refit's means rest on its own residuals. A price model's rest on held-out ones."""
        self.column = name if name and table[name].type != "text" else None
        if self.column is None:
            self.actual = self._to_units(design.response(), model.residual_law)[0]
        else:
            self.actual = table[self.column].values[design.rows]

    def seconds(self, share: float) -> float:
        """A guess at one refit that reads a share of the rows."""
        return refit_seconds(self.model.recipe, self.scope.design, share, self.model.estimate.moments.precise)

    def apparent(self, progress: Progress = silent) -> np.ndarray:
        """The scores of the fit of all the rows, on those rows. It leaves its predictions in `fitted`."""
        design, model = self.scope.design, self.model
        if not self.has_all_rows:
            everything = Sample(self.scope)
            linear = predict(self.procedure(everything, progress), None).linear
            law = self._law(linear, everything)
        else:
            if design.layout.names != model.layout.names:
                design = design.with_terms(model.layout.formula.terms)
            linear = model.estimate.linear(design)
            law = model.residual_law
        self.fitted, mean = self._to_units(linear, law)
        return score(self.actual, self.fitted, mean)

    def resample(self, splits: Iterable[Split], numbers: range, scheme: Scheme, progress: Progress) -> Tally:
        return self.tally(self._refits(iter(splits), len(numbers), progress), numbers, scheme)

    def tally(self, refits: Iterable[tuple[Split, Refit]], numbers: range, scheme: Scheme) -> Tally:
        tally, chosen = Tally.empty(len(self.actual), len(numbers)), Counter[str]()
        for index, (split, refit) in enumerate(refits):
            self._enter(tally, index, numbers[index] + 1, refit, split.test, scheme)
            tally.n_saturated += refit.saturated
            chosen.update([term.label for term in refit.terms])
        tally.terms = chosen
        return tally

    def _refits(self, splits: Iterator[Split], n: int, progress: Progress) -> Iterator[tuple[Split, Refit]]:
        """Small samples go through each stage several at a time, which keeps that stage's work in cache."""
        size = max(_BATCH_CELLS // (len(self.actual) + self.scope.design.layout.width**2), 1)
        for start in range(0, n, size):
            batch, refits = list(islice(splits, size)), []
            samples = [
                Sample(self.scope, each.counts, each.test if each.counts is None else None) for each in batch
            ]
            if size > 1:
                _take_products(samples)
            for index, sample in enumerate(samples, start):
                progress(index / n)
                refits.append(self.procedure(sample, portion(progress, index / n, (index + 1) / n)))
            yield from zip(batch, refits)

    def _enter(
        self, tally: Tally, index: int, fold: int, refit: Refit, test: np.ndarray, scheme: Scheme
    ) -> None:
        """The bootstrap scores a fit on all the rows, though it records only those that it left out."""
        needs_all = scheme.scores_training or self._smears
        result = predict(refit, None if needs_all else test)
        law = self._law(result.linear, refit.sample)
        held_out = test if needs_all else slice(None)
        scored = self.actual[test], *self._to_units(result.linear[held_out], law, test)
        n_reduced = 0
        tally.record(test, *scored, fold)
        if refit.may_lack_levels:
            tally.reduced[test[result.reduced[held_out]]] = True
            tally.arbitrary[test[result.arbitrary[held_out]]] = True
            n_reduced = result.reduced[held_out].sum()
        if scheme.scores_training:
            taken = refit.sample.taken
            tally.training[index] = score(
                self.actual[taken], *self._to_units(result.linear[taken], law, taken)
            )
        if scheme.method == "bootstrap":
            scored = self.actual, *self._to_units(result.linear, law)
        tally.scores[index] = score(*scored)
        tally.sizes[index] = refit.fit.moments.n, len(scored[0]), n_reduced

    def leave_each_out(self, progress: Progress) -> Tally:
        """The closed form of `resample`. Splits too many to list are not scored one by one.

        The means rest on the residuals of the model itself, which one row hardly changes.
        """
        result, n = leave_one_out(self.procedure.estimator, self.scope, progress), len(self.actual)
        predicted = self._to_units(result.linear, self.model.residual_law)
        tally = Tally.empty(n, n if n <= MAX_RESAMPLES else 0)
        tally.record(np.arange(n), self.actual, *predicted)
        tally.folds = np.arange(1, n + 1, dtype=np.int32)
        tally.reduced, tally.arbitrary = result.reduced, result.arbitrary
        tally.terms = dict.fromkeys(self.model.summary.terms, n)
        if len(tally.scores):
            tally.scores, tally.sizes[:, :2] = score_each(self.actual, *predicted), (n - 1, 1)
            tally.sizes[:, 2] = result.reduced
        return tally

    @cached_property
    def _response(self) -> np.ndarray:
        return self.scope.design.response()

    def _law(self, linear: np.ndarray, sample: Sample) -> ResidualLaw | None:
        """Of a refit's residuals in its sample, given its predictions of all the rows."""
        if not self._smears:
            return self.model.residual_law
        taken, weights = sample.taken, self.scope.design.weights
        with np.errstate(all="ignore"):
            residuals = self._response[taken] - linear[taken]
            return self.model.inverse.smearing(residuals, None if weights is None else weights[taken])

    def _to_units(
        self, linear: np.ndarray, law: ResidualLaw | None, positions: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and the means of some rows."""
        divisors = None if self._divisors is None else self._divisors[positions]
        return self.model.inverse.given(divisors).value_and_mean(linear, law)


class Resampling:
    """The part that validations and comparisons share: everything but what they make of the tallies."""

    chunk_type = list[Tally]

    def __init__(self, models: Sequence[Model], data: Data | Design, scheme: Scheme) -> None:
        """`data` may be the design of the one model, on some or all of its rows."""
        table = data.source.table if isinstance(data, Design) else as_table(data)
        designs = [data] if isinstance(data, Design) else [_training_design(each, table) for each in models]
        self.rows = reduce(lambda a, b: np.intersect1d(a, b, True), (design.rows for design in designs))
        if not len(self.rows):
            raise InputError("no_rows", "No row is complete in all the models, so they cannot be compared.")
        self.scheme = scheme
        cells = len(self.rows) * sum(design.layout.width for design in designs)
        in_memory = cells <= _MOST_CELLS_IN_MEMORY and (scheme.repeats > 1 or scheme.method == "bootstrap")
        self.subjects = [
            Subject(model, design, self.rows, in_memory) for model, design in zip(models, designs)
        ]
        self.design = self.subjects[0].scope.design
        grouping = [scheme.group, *(model.recipe.group for model in models)]
        self.groups = joint_groups(table, self.rows, grouping)
        self.group_warnings = tuple(missing_group_warnings(table, self.rows, grouping))
        self.splits = make_splits(scheme, self.design, self.groups)
        by_row, n = scheme.method == "loo" and self.groups is None, len(self.splits)
        self._closed = [by_row and subject.procedure.has_closed_leave_one_out for subject in self.subjects]
        if not all(self._closed):
            require_few(n, "refits", "Use kfold.")
        share = 1 / len(self.splits.labels) if scheme.method in ("kfold", "loo") else 1
        seconds = sum(
            subject.seconds(1 if closed else share) * (3 if closed else n)
            for subject, closed in zip(self.subjects, self._closed)
        )
        setup = sum(subject.seconds(1) + _TALLY_ROW_SECONDS * len(self.rows) for subject in self.subjects)
        self.plan = Plan.of(1 if all(self._closed) else n, seconds, setup, len(self.rows) * len(models))

    @single_threaded_blas()  # chunks fill the cores, and sums must not depend on how many those are
    def run_chunk(self, numbers: range, progress: Progress = silent) -> list[Tally]:
        tallies = []
        for index, (subject, closed) in enumerate(zip(self.subjects, self._closed)):
            share = portion(progress, index / len(self.subjects), (index + 1) / len(self.subjects))
            if closed:
                tallies.append(
                    Tally.empty(len(self.rows)) if numbers.start else subject.leave_each_out(share)
                )
            else:
                tallies.append(subject.resample(self.splits.each(numbers), numbers, self.scheme, share))
        return tallies

    def tallies(self, chunks: Iterable[list[Tally]]) -> list[Tally]:
        """Each model's total, which takes the place of the first chunk's."""
        totals = next(chunks := iter(chunks))
        for chunk in chunks:
            for total, tally in zip(totals, chunk):
                total.add(tally)
        return totals


def _training_design(model: Model, table: Table) -> Design:
    design = model.recipe.prepare(table, model.blueprint.learned)[0]
    if len(design) != model.fit.n_obs and not model.recipe.selection:
        raise InputError("different_datasets", "Pass the data that the model was fitted on.")
    return design


def _take_products(samples: list[Sample]) -> None:
    """The one stage that leaves the interpreter for long enough to share between threads, if any does."""
    design = samples[0].scope.design
    if len(design) * design.layout.width**2 > _THREADED_PRODUCTS:
        in_threads(lambda index, _: samples[index].moments(), len(samples))


def joint_groups(table: Table, rows: np.ndarray, columns: Iterable[str | None]) -> np.ndarray | None:
    """Number the smallest groups of rows that split no group of any of the columns."""
    codes = [codes_in(table[name], rows) for name in sorted({name for name in columns if name is not None})]
    if len(codes) < 2:
        return codes[0] if codes else None
    n = len(rows)
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in codes])
    links = coo_array((np.ones(len(firsts)), (np.tile(np.arange(n), len(codes)), firsts)), (n, n))
    return connected_components(links, directed=False)[1]
