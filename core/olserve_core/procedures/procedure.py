"""A recipe bound to a layout, to be followed on any sample of its rows."""

from dataclasses import replace

from olserve_core.design import Layout
from olserve_core.errors import InputError
from olserve_core.estimators import estimator_for
from olserve_core.moments import Sample
from olserve_core.procedures.refit import Refit
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe
from olserve_core.selection import Search, choose
from olserve_core.selection.row_criteria import error_estimator


class Procedure:
    """It selects terms, if the recipe does, and fits them by the recipe's estimator."""

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self.recipe = recipe
        self.estimator = estimator_for(recipe, layout)
        self.search = Search.of(layout, recipe.selection) if recipe.selection else None

    @property
    def has_closed_leave_one_out(self) -> bool:
        return not self.search and self.estimator.has_closed_leave_one_out

    def __call__(self, sample: Sample, progress: Progress = silent, seed: int | None = None) -> Refit:
        """`seed` replaces the recipe's in a selection's own resampling."""
        terms = self.estimator.layout.terms
        if self.search is None:
            return Refit.of(self.estimator, sample, terms, progress)
        try:
            numbers = self._select(self.search, sample, self.recipe.seed if seed is None else seed, progress)
        except InputError as error:
            if error.code != "saturated_scope":
                raise
            return replace(Refit.of(self.estimator, sample, terms), saturated=True)
        return Refit.of(self.estimator, sample, [terms[number] for number in numbers])

    def _select(self, search: Search, sample: Sample, seed: int, progress: Progress) -> tuple[int, ...]:
        estimate_errors = None
        if search.strategy.needs_rows:
            counts = sample.counts[sample.positions]
            criterion = search.strategy.criterion
            estimate_errors = error_estimator(criterion, sample.design, seed, self.recipe.group, counts)
        return choose(search, sample.moments(sample.scope.needs_precision), estimate_errors, progress)
