"""A fit to a sample, and its predictions of any rows of the sample's scope."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from olserve_core.design import Block, TermColumns
from olserve_core.estimators import Estimator, Fit
from olserve_core.estimators.estimator import Terms
from olserve_core.estimators.pooling import Pooling, pooled_factors
from olserve_core.moments import Sample, Scope
from olserve_core.moments.numbering import join_rows
from olserve_core.progress import Progress, silent

_BROKEN_RELATION = 1e-7
"""A row that misses a dependency by this share of the columns' sizes does not have it."""


@dataclass(frozen=True)
class Refit:
    """A fit of some terms of `sample.scope.design`. It is `saturated` if a selection could not start."""

    estimator: Estimator
    sample: Sample
    terms: tuple[TermColumns, ...]
    fit: Fit
    saturated: bool = False

    @classmethod
    def of(
        cls, estimator: Estimator, sample: Sample, terms: Sequence[TermColumns], progress: Progress = silent
    ) -> Refit:
        return cls(estimator, sample, tuple(terms), estimator.fit(sample, terms, progress))

    @property
    def may_lack_levels(self) -> bool:
        """A level that the sample lacks is an aliased column, or else a wide one."""
        return len(self.fit.aliased) > 0 or bool(
            self.fit.root.elimination and self.fit.root.elimination.has_gaps
        )


@dataclass(frozen=True)
class Predicted:
    """Predictions on the model's scale.

    A row is `reduced` if training lacked its level, so that it took the fit without the terms that need it.
    It is `arbitrary` if it breaks a dependency among the training columns, so that it took R's fit, which
    drops the later column.
    """

    linear: np.ndarray
    reduced: np.ndarray
    arbitrary: np.ndarray


def predict(refit: Refit, positions: np.ndarray | None) -> Predicted:
    """Predict some rows of the scope, or all of them, whether or not they were in the sample."""
    sample = refit.sample
    linear, arbitrary = _apply(sample.scope, positions, refit.fit)
    reduced = np.zeros(len(linear), bool)
    if refit.may_lack_levels:
        positions = np.arange(len(linear)) if positions is None else positions
        unseen = {}
        for term in refit.terms:
            if (cells := sample.scope.cells(term)) is not None:
                unseen[term.label] = (np.bincount(cells, sample.counts) == 0)[cells[positions]]
        for terms, rows in reductions(refit.terms, unseen):
            fit = fit_without(refit.estimator, sample, refit.terms, terms)
            linear[rows], arbitrary[rows] = _apply(sample.scope, positions[rows], fit)
            reduced[rows] = True
    return Predicted(linear, reduced, arbitrary)


def fit_without(estimator: Estimator, sample: Sample, terms: Terms, kept: Terms) -> Fit:
    """The fit of the `kept` terms, and of the others pooled over the factors that only they have."""
    layout = replace(estimator.layout, terms=tuple(terms))
    factors = {variable.node.text for variable in layout.variables if variable.levels}
    lost = factors - {text for term in kept for text in term.term.key}
    if not pooled_factors(layout, lost):
        return estimator.fit(sample, kept)
    pooling = Pooling.of(layout, lost)
    full = pooling.rewritten(estimator.fit(sample, terms))
    return pooling.restored(estimator.reduce(full, pooling.joined(kept)))


def is_estimable(refit: Refit, positions: np.ndarray) -> np.ndarray:
    """Whether the fit determines each row's prediction, as far as its moments alone can tell."""
    fit, scope = refit.fit, refit.sample.scope
    estimable = ~_apply(scope, positions, fit)[1]
    if elimination := fit.root.elimination:
        is_gap = join_rows(np.isinf(elimination.totals), np.zeros(len(fit.root.matrix)), fit.root.wide)
        estimable &= scope.part(positions).times(is_gap[:, None], fit.moments.shift)[:, 0] == 0
    return estimable


def reductions(
    terms: Sequence[TermColumns], unseen: dict[str, np.ndarray]
) -> Iterator[tuple[list[TermColumns], np.ndarray]]:
    """Group the rows that lose terms, as `unseen[label][row]` says: the terms that remain, and the rows."""
    if not (unseen := {label: marks for label, marks in unseen.items() if marks.any()}):
        return
    rows = np.flatnonzero(reduce(np.logical_or, unseen.values()))
    by_row = np.column_stack([marks[rows] for marks in unseen.values()])
    patterns, members = np.unique(by_row, axis=0, return_inverse=True)
    for index, pattern in enumerate(patterns):
        lost = set(compress(unseen, pattern))
        yield [term for term in terms if term.label not in lost], rows[members.ravel() == index]


def _apply(scope: Scope, positions: np.ndarray | None, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction, and whether the row breaks a dependency."""
    moments = fit.moments
    linear = scope.linear(positions, fit.coefficients, moments.shift)
    if fit.similarities:
        linear += fit.similar(scope.part(positions))
    if not len(fit.aliased):
        return linear, np.zeros(len(linear), bool)
    vectors = fit.dependencies.expanded
    slack = _BROKEN_RELATION * np.sqrt(moments.norms / moments.total_weight) @ np.abs(vectors)

    def breaks(block: Block) -> np.ndarray:
        return (np.abs(block.times(vectors)) > slack).any(axis=1)

    return linear, scope.part(positions).each_row(breaks, moments.shift) > 0
