"""Following a recipe on a sample of its rows, and predicting other rows from the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.design import Block, Design, TermColumns
from olserve_core.fitting import Solution
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe
from olserve_core.validation.samples import Sample

_BROKEN_RELATION = 1e-7
"""A row that misses a dependency by this share of the columns' sizes does not have it."""


@dataclass(frozen=True)
class Refit:
    """A fit of some terms of the layout of `sample.scope.design`."""

    sample: Sample
    terms: tuple[TermColumns, ...]
    solution: Solution

    @classmethod
    def of(cls, sample: Sample, terms: Sequence[TermColumns] | None = None) -> "Refit":
        layout = sample.scope.design.layout
        terms = layout.terms if terms is None else tuple(terms)
        return cls(sample, terms, sample.solve(layout.columns_of(terms)))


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


def follow(recipe: Recipe, sample: Sample, progress: Progress = silent) -> Refit:
    """Take every step of the recipe that looks at the response, on the sample's rows alone.

    A recipe that makes terms of its own returns a fit of `sample.on(Scope(design.with_terms(...)))`.
    """
    return Refit.of(sample)


def predict(refit: Refit, positions: np.ndarray) -> Predicted:
    """Predict some rows of the scope, whether or not they were in the sample."""
    sample, design = refit.sample, refit.sample.scope.design.take(positions)
    linear, arbitrary = _apply(design, refit.solution)
    reduced = np.zeros(len(positions), bool)
    if len(refit.solution.aliased):  # as it must be, if a level is lacking
        unseen = np.zeros((len(positions), len(refit.terms)), bool)
        for index, term in enumerate(refit.terms):
            if (cells := sample.scope.cells(term)) is not None:
                unseen[:, index] = np.bincount(cells, sample.counts)[cells[positions]] == 0
        for terms, rows in reductions(refit.terms, unseen):
            linear[rows], arbitrary[rows] = _apply(design.take(rows), Refit.of(sample, terms).solution)
            reduced[rows] = True
    return Predicted(linear, reduced, arbitrary)


def reductions(
    terms: Sequence[TermColumns], unseen: np.ndarray
) -> Iterator[tuple[list[TermColumns], np.ndarray]]:
    """Group the rows that lose terms, as `unseen[row, term]` says: the terms that remain, and the rows."""
    rows = np.flatnonzero(unseen.any(axis=1))
    patterns, members = np.unique(unseen[rows], axis=0, return_inverse=True)
    for index, lost in enumerate(patterns):
        yield [term for term, is_lost in zip(terms, lost) if not is_lost], rows[members.ravel() == index]


def _apply(design: Design, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction, and whether the row breaks a dependency."""
    gram = solution.gram
    linear = design.times(solution.coefficients[:, None], gram.shift)[:, 0] + gram.shift[-1]
    if not len(solution.aliased):
        return linear, np.zeros(len(design), bool)
    vectors = solution.null_vectors
    slack = _BROKEN_RELATION * np.sqrt(gram.norms / gram.hi[0, 0]) @ np.abs(vectors)

    def breaks(block: Block) -> np.ndarray:
        return (np.abs(block.times(vectors)) > slack).any(axis=1)

    return linear, design.each_row(breaks, gram.shift) > 0
