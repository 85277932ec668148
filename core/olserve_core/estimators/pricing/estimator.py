"""A price model's fit: learn from the rows that fit in memory, and then take cross-products of them all."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from olserve_core.design import Block, Design, Layout
from olserve_core.design.ramps import asks_for_similarity
from olserve_core.errors import InputError, Notice
from olserve_core.estimators.estimator import Estimator, Fit, Terms, intercept_of
from olserve_core.estimators.monotone import Monotone
from olserve_core.estimators.pricing.axes import Space
from olserve_core.estimators.pricing.blocks import Blocks, regressed, rounded, single_precision, within_bounds
from olserve_core.estimators.pricing.clustering import summarised
from olserve_core.estimators.pricing.importance import importance_of
from olserve_core.estimators.pricing.learning import (
    FEWEST_FOR_SIMILARITY,
    Lessons,
    learn_effects,
    learn_similarity,
    outlying,
    robust_weights,
)
from olserve_core.estimators.pricing.reducing import reduced
from olserve_core.estimators.pricing.rows import Rows
from olserve_core.estimators.similarity import Pricing, Similarity
from olserve_core.formula import Formula, Role
from olserve_core.limits import MAX_COEFFICIENTS
from olserve_core.moments import Root, Sample, cross_products
from olserve_core.parallel import single_threaded_blas
from olserve_core.progress import Progress, portion, silent
from olserve_core.recipe import Recipe

_FUNCTIONS = frozenset({"curve", "place", "timeline", "items", "words", "similar"})

_SHRUNK = Notice(
    "penalised",
    "A price model's coefficients are shrunken, and its rows have robust weights, so it has no standard "
    "errors of any covariance, and no tests, likelihood, AIC or BIC. Its R² is of the training rows: judge "
    "it by errors on held-out ones.",
)


def is_price_formula(formula: Formula) -> bool:
    return any(not _FUNCTIONS.isdisjoint(node.functions) for node in formula.variables)


class PriceEstimator(Estimator):
    name = "a price model"

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        super().__init__(recipe, layout)
        _check(recipe, layout)
        self._monotone = Monotone(layout, recipe.monotone)

    @classmethod
    def applies(cls, recipe: Recipe, layout: Layout) -> bool:
        return is_price_formula(layout.formula)

    def fit(self, sample: Sample, terms: Terms, progress: Progress = silent, start: Fit | None = None) -> Fit:
        with single_threaded_blas():  # whose rounding then does not depend on what else is running
            return self._fit(sample, terms, progress)

    def _fit(self, sample: Sample, terms: Terms, progress: Progress) -> Fit:
        design = sample.scope.design.take(sample.taken)
        rows = Rows.of(design, self.recipe.group)
        blocks = Blocks.of(self.layout, terms)
        space = self._space(terms)
        lessons = learn_effects(rows, blocks, portion(progress, 0.05, 0.3))
        if space and len(rows.matrix) >= FEWEST_FOR_SIMILARITY:
            lessons = learn_similarity(rows, blocks, space, lessons, portion(progress, 0.3, 0.85))
        if not sample.final:
            return self._apply(design.take(rows.positions), terms, lessons, portion(progress, 0.85, 1))
        fit = self._apply(design, terms, lessons, portion(progress, 0.85, 1))
        clusters = None
        if lessons.members is not None:
            clusters = summarised(
                rows, lessons.members, outlying(lessons.residuals) / np.sqrt(rows.weights), *fit.similarities
            )
        pricing = Pricing(
            fit.similarities, clusters, importance_of(fit, terms, rows.matrix), _most_missing(design)
        )
        return replace(fit, pricing=pricing)

    def reduce(self, fit: Fit, terms: Terms) -> Fit:
        with single_threaded_blas():
            return reduced(fit, self.layout, terms, self._space(terms), self._monotone)

    def _space(self, terms: Terms) -> Space | None:
        """None for an additive model."""
        space = Space.of(self.layout, terms, set(self.recipe.monotone))
        is_wanted = any(asks_for_similarity(node) for term in terms for node in term.term.variables)
        return space if space.owned and is_wanted else None

    def _apply(self, design: Design, terms: Terms, lessons: Lessons, progress: Progress) -> Fit:
        """Solve for the coefficients on all of a design's rows, with everything else as it was learned."""
        similar, weights, with_similar = _reweighted(design, lessons, portion(progress, 0, 0.5))
        products = cross_products(replace(design, weights=weights), progress=portion(progress, 0.5, 1))
        moments = single_precision(products.matrix(), products.shift, len(design))
        ridge = Blocks.of(self.layout, terms).settle(moments, lessons.penalties, 0)
        lent = regressed(ridge, with_similar)
        coefficients = within_bounds(ridge, ridge.coefficients - lent, self._monotone)
        lent[self._monotone.bounds(moments).any(axis=0)] = 0
        residuals = design.residuals(coefficients, design.shift) - similar
        coefficients += lent
        similarities: tuple[Similarity, ...] = ()
        if similarity := lessons.similarity:
            projection = np.column_stack([-lent, similarity.projection[:, 1:]])
            similarities = (replace(similarity, projection=projection),)
        response = design.response()
        own = np.ones(len(design)) if design.weights is None else design.weights
        rss = float(own @ residuals**2)
        edf = len(design) - ridge.problem.df + ridge.freedom.sum() + lessons.similar_edf
        return Fit(
            moments=moments,
            coefficients=coefficients,
            intercept=intercept_of(moments, coefficients),
            root=Root(rounded(ridge.root.matrix)),
            aliased=np.empty(0, np.int64),
            dependencies=Root(np.empty((self.layout.width, 0))),
            edf=float(min(edf, len(design) - 1)),
            rss=rss,
            ess=float(own @ (response - np.average(response, weights=own)) ** 2) - rss,
            df_by_column=np.full(self.layout.width, np.nan),
            penalties=tuple(ridge.penalties.tolist()),
            warnings=(_SHRUNK,),
            pricing=Pricing(similarities),
        )


def _check(recipe: Recipe, layout: Layout) -> None:
    formula = layout.formula
    conflicts = {
        "a penalty": recipe.penalty,
        "Huber's loss": recipe.loss == "huber",
        "a selection": recipe.selection,
        "an offset": formula.offsets,
        "absorbed factors": layout.terms_in(Role.ABSORBED),
        "the removal of its intercept": not formula.intercept,
    }
    for conflict in filter(conflicts.get, conflicts):
        message = f"A price model shrinks its own terms and weights its own rows, and cannot have {conflict}."
        raise InputError("invalid_request", message)
    if layout.width > MAX_COEFFICIENTS:
        message = f"A price model takes {MAX_COEFFICIENTS:,} columns. Merge rare levels with pool()."
        raise InputError("too_many_coefficients", message)


def _reweighted(design: Design, lessons: Lessons, progress: Progress) -> tuple[np.ndarray, ...]:
    """Each row's similarity and robust weight, and every column's weighted product with the similarity."""
    similarity, width = lessons.similarity, design.layout.width
    of_residual = np.append(-lessons.coefficients[:-1], 1)
    matrix = np.column_stack([of_residual, similarity.projection if similarity else np.empty((width, 0))])
    similar = np.zeros(len(design))
    weights = np.ones(len(design)) if design.weights is None else design.weights.copy()
    mean_weight = weights.mean()

    def work(blocks: Iterator[Block]) -> np.ndarray:
        products = np.zeros(width)
        for block in blocks:
            rows, projected = block.positions, block.times(matrix)
            if similarity:
                similar[rows] = similarity.at(projected[:, 1:])
            residuals = (projected[:, 0] - similar[rows]) * np.sqrt(weights[rows] / mean_weight)
            weights[rows] *= robust_weights(residuals, lessons.residuals)
            weighted = weights[rows] * similar[rows]
            products[block.columns] += block.dense @ weighted
            for columns, values in zip(block.indices, block.values):
                products += np.bincount(columns + 1, values * weighted, width + 1)[1:]
        return products

    return similar, weights, np.sum(design.map(work, design.shift, progress=progress), axis=0)


def _most_missing(design: Design) -> int:
    counts = np.zeros(len(design), np.int32)
    for name in design.layout.inputs:
        counts += design.source.table[name].take(design.rows).missing()
    return int(counts.max())
