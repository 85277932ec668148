"""Following a recipe on a sample of its rows, and predicting other rows from the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from olserve_core.auto.search import choose_terms
from olserve_core.design import Block, Design, TermColumns
from olserve_core.errors import InputError
from olserve_core.fitting import Solution, solve
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe
from olserve_core.selection import Strategy, choose
from olserve_core.selection.bootstrap import RESAMPLES
from olserve_core.selection.row_criteria import error_estimator
from olserve_core.validation.samples import Sample, Scope

_BROKEN_RELATION = 1e-7
"""A row that misses a dependency by this share of the columns' sizes does not have it."""


@dataclass(frozen=True)
class Refit:
    """A fit of some terms of `sample.scope.design`. It is `saturated` if a selection could not start."""

    sample: Sample
    terms: tuple[TermColumns, ...]
    solution: Solution
    saturated: bool = False

    @classmethod
    def of(cls, sample: Sample, terms: Sequence[TermColumns] | None = None) -> Refit:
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


def is_fixed(recipe: Recipe) -> bool:
    """Whether the recipe's terms owe nothing to the response."""
    return recipe.selection is None and not recipe.automatic


def follow(recipe: Recipe, sample: Sample, progress: Progress = silent) -> Refit:
    """Take every step of the recipe that looks at the response, on the sample's rows alone."""
    if recipe.automatic:
        sample, terms = choose_terms(sample, recipe.group, progress)
        # The search took only columns that plain cross-products can resolve.
        return Refit(sample, tuple(terms), solve(sample.gram(), sample.scope.design.layout.columns_of(terms)))
    if recipe.selection is None:
        return Refit.of(sample)
    try:
        chosen = select_terms(recipe.selection, sample, recipe.group, recipe.seed, progress)
    except InputError as error:
        if error.code != "saturated_scope":
            raise
        return replace(Refit.of(sample), saturated=True)
    return Refit.of(sample, [sample.scope.design.layout.terms[term] for term in chosen])


def select_terms(
    strategy: Strategy, sample: Sample, group: str | None, seed: int, progress: Progress
) -> tuple[int, ...]:
    gram = sample.gram(sample.scope.needs_precision)
    estimate_errors = None
    if strategy.needs_rows:
        estimate_errors = error_estimator(
            strategy.criterion, sample.design, seed, group, sample.counts[sample.positions]
        )
    return choose(sample.scope.search(strategy), gram, estimate_errors, progress)


def recipe_seconds(recipe: Recipe, design: Design, share: float) -> float:
    """A guess at `follow` and `predict`. An automatic search reads all the rows, for new terms too."""
    if recipe.automatic:
        return 0.02 + 3 * refit_seconds(design, None)
    return refit_seconds(design, recipe.selection, share)


def refit_seconds(design: Design, strategy: Strategy | None, share: float = 1) -> float:
    """A guess at one refit that reads a `share` of the rows, right to within a factor of a few."""
    layout, n_terms = design.layout, len(design.layout.terms)
    q, s = len(layout.dense), len(layout.sparse)
    one_pass = len(design) * (2e-8 + 3e-9 * layout.program.width + 3e-11 * (q * q + 20 * s * (q + s)))
    seconds = 3e-4 + share * one_pass + (1 + s) * 1e-10 * layout.width**3
    if strategy is None:
        return seconds
    seconds += min(5e-3 * 1.25 ** np.clip(n_terms - 15, 0, 99), strategy.time_limit) * strategy.is_exact
    passes = {"cv": n_terms, "boot": RESAMPLES}.get(strategy.criterion, 0)
    return seconds + 1e-10 * layout.width**3 + passes * (3e-4 + one_pass)


def predict(refit: Refit, positions: np.ndarray | None) -> Predicted:
    """Predict some rows of the scope, or all of them, whether or not they were in the sample."""
    sample = refit.sample
    linear, arbitrary = _apply(sample.scope, positions, refit.solution)
    reduced = np.zeros(len(linear), bool)
    if len(refit.solution.aliased):  # as it must be, if a level is lacking
        positions, unseen = np.arange(len(linear)) if positions is None else positions, {}
        for term in refit.terms:
            if (cells := sample.scope.cells(term)) is not None:
                unseen[term.label] = (np.bincount(cells, sample.counts) == 0)[cells[positions]]
        for terms, rows in reductions(refit.terms, unseen):
            linear[rows], arbitrary[rows] = _apply(
                sample.scope, positions[rows], Refit.of(sample, terms).solution
            )
            reduced[rows] = True
    return Predicted(linear, reduced, arbitrary)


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


def _apply(scope: Scope, positions: np.ndarray | None, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction, and whether the row breaks a dependency."""
    gram, linear = solution.gram, scope.linear(positions, solution)
    if not len(solution.aliased):
        return linear, np.zeros(len(linear), bool)
    vectors = solution.null_vectors
    slack = _BROKEN_RELATION * np.sqrt(gram.norms / gram.hi[0, 0]) @ np.abs(vectors)

    def breaks(block: Block) -> np.ndarray:
        return (np.abs(block.times(vectors)) > slack).any(axis=1)

    return linear, scope.part(positions).each_row(breaks, gram.shift) > 0
