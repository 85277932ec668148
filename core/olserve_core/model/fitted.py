"""A fitted model: all that predicting needs, at a size that does not grow with the rows."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np
lazy import pandas as pd

from olserve_core.design import Blueprint, Design, Dropped, Layout, prepare
from olserve_core.design.blueprint import Learned, Shares
from olserve_core.design.census import common_values, with_census
from olserve_core.design.expressions import Expressions, conditions_in, weight_in
from olserve_core.design.groups import missing_group_notice
from olserve_core.design.layout import predictor_layout
from olserve_core.design.response import Inverse, ResidualLaw, inverse_of, proven_inverse
from olserve_core.errors import Notice
from olserve_core.estimators import Estimator, Fit, estimator_for
from olserve_core.formula import Node, Role
from olserve_core.model.calibration import Calibration
from olserve_core.model.summary import FitStatistics, Summary, summarise
from olserve_core.moments.coordinates import Coordinates
from olserve_core.progress import Progress, silent
from olserve_core.recipe import Recipe
from olserve_core.table import Data, spread_over

_EXACT_LEVERAGE_WORK = 5e8
_LEVERAGE_SAMPLE = 4096


@dataclass(frozen=True)
class FittedModel:
    """Its recipe is only a record: nothing here chooses terms or follows it."""

    recipe: Recipe
    summary: Summary
    blueprint: Blueprint
    estimate: Fit
    dataset_columns: tuple[str, ...]
    leverage_limit: float | None
    """A row with more leverage is unlike any in training. None where groups make that meaningless."""
    residual_law: ResidualLaw | None = None
    """Present exactly when predictions undo a transform of the response."""
    calibration: Calibration | None = None
    mean_offset: float = 0.0
    level_counts: dict[str, np.ndarray] = field(default_factory=dict)
    """The rows in each level of each random or absorbed factor."""
    extras: Learned | None = None
    """What `conditions` and `weight` need. A model stored in format 1 has neither."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        design: Design,
        dropped: Dropped,
        fit: Fit,
        formula: str,
        warnings: Iterable[Notice] = (),
    ) -> Self:
        """From a fit of all of a design's terms and rows."""
        inverse = proven_inverse(design)
        law = None
        if inverse.steps:
            law = design.over_parts(partial(_residual_law, fit), ResidualLaw.merged).scaled(1)
        if recipe.group is not None and (n_ungrouped := design.n_missing(recipe.group)):
            notice = missing_group_notice(recipe.group, n_ungrouped)
            warnings = warnings if notice in fit.warnings else (*warnings, notice)
        summary = summarise(design, dropped, fit, formula, recipe.level, warnings, inverse)
        mean_offset = design.over_parts(_total_offset) / len(design) if design.layout.formula.offsets else 0.0
        columns = design.source.table.names
        conditions, weight = _extra_nodes(recipe, design.layout, inverse, columns)
        return cls(
            recipe,
            summary,
            with_census(design.glimpse()),
            fit,
            columns,
            _leverage_limit(design, fit),
            law,
            mean_offset=mean_offset,
            level_counts=_level_counts(design, fit),
            extras=Expressions.compiled([*conditions, *weight], design.compiler()).learned,
        )

    @cached_property
    def layout(self) -> Layout:
        return predictor_layout(self.blueprint)

    @cached_property
    def estimator(self) -> Estimator:
        return estimator_for(self.recipe, self.layout)

    @cached_property
    def inverse(self) -> Inverse:
        """From the model's scale to that of `value`. It has no column if that is not a column's own."""
        inverse = inverse_of(self.layout)
        return inverse if self.residual_law or not inverse.steps else Inverse()

    @cached_property
    def conditions(self) -> Expressions | None:
        """The parts of `where` that a row to be priced can be checked against."""
        return self._compiled(_extra_nodes(self.recipe, self.layout, self.inverse, self.dataset_columns)[0])

    @cached_property
    def weight(self) -> Expressions | None:
        return self._compiled(_extra_nodes(self.recipe, self.layout, self.inverse, self.dataset_columns)[1])

    def _compiled(self, nodes: list[Node]) -> Expressions | None:
        return Expressions.of(nodes, self.extras) if nodes and self.extras else None

    @property
    def coefficients(self) -> pd.DataFrame:
        fields = [
            "name",
            "term",
            "estimate",
            "std_error",
            "t_value",
            "p_value",
            "conf_low",
            "conf_high",
            "aliased",
        ]
        table = pd.DataFrame(map(asdict, self.summary.coefficients), columns=fields).set_index("name")
        return table.astype(dict.fromkeys(fields[2:-1], float))

    @property
    def fit(self) -> FitStatistics:
        return self.summary.fit

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.summary.warnings

    @property
    def n_narrow(self) -> int:
        """Its columns, less the levels of a wide factor. Solving it costs their cube."""
        return len(self.estimate.root.matrix)

    def common_values(self, column: str) -> Shares:
        """The levels of an input that five training rows or more had. Only those are safe to show."""
        return common_values(self.blueprint.learned.inputs[column], self.fit.n_obs + self.fit.n_dropped)

    def design(self, data: Data) -> Design:
        """The model's columns on its training rows, given the dataset that it was fitted on."""
        recipe, own, known = self.recipe, self.layout.formula, self.blueprint.learned
        if recipe.selection:  # its rows are complete in the whole scope
            return recipe.prepare(data, known)[0].with_terms(own.terms)
        return prepare(own, data, recipe.where, recipe.weights, recipe.group, known)[0]


def _extra_nodes(
    recipe: Recipe, layout: Layout, inverse: Inverse, columns: tuple[str, ...]
) -> tuple[list[Node], list[Node]]:
    """The conditions and the weight that do not need the response."""
    unknowable = [inverse.column] if inverse.column else layout.formula.response.columns
    return conditions_in(recipe.where, columns, unknowable), weight_in(recipe.weights, columns, unknowable)


def _residual_law(fit: Fit, part: Design, progress: Progress) -> ResidualLaw:
    law = ResidualLaw.of(fit.residuals(part), part.weights)
    return law.scaled(len(part) if part.weights is None else part.weights.sum())


def _total_offset(part: Design, progress: Progress) -> float:
    return float(np.sum(part.offsets()))


def _rows_by_level(factor: str, n_levels: int, part: Design, progress: Progress) -> np.ndarray:
    return np.bincount(part.codes_of(factor), minlength=n_levels)


def _most_leverage(fit: Fit, part: Design, progress: Progress = silent) -> float:
    return float(Coordinates(part, fit.moments, fit.root).leverages().max())


def _level_counts(design: Design, fit: Fit) -> dict[str, np.ndarray]:
    """Where no row has a weight, the moments have already counted them."""
    counts = {}
    is_unweighted = not design.is_weighted and fit.moments.total_weight == len(design)
    for term in design.layout.terms:
        if term.role == Role.FIXED:
            continue
        factor = term.term.variables[-1].text
        if is_unweighted and term.is_factor:
            counts[factor] = fit.moments.diagonal[term.columns.start : term.columns.stop].astype(np.int64)
        else:
            counts[factor] = design.over_parts(partial(_rows_by_level, factor, len(term.columns)))
    return counts


def _leverage_limit(design: Design, fit: Fit) -> float | None:
    """The largest leverage in training. Where that would rival the fit's cost, twice a sample's largest."""
    layout = design.layout
    if fit.pricing or any(term.role != Role.FIXED for term in layout.terms):
        return None
    work = len(design) * fit.edf * (len(layout.dense) + 8 * len(layout.sparse))
    if work < _EXACT_LEVERAGE_WORK or len(design) <= _LEVERAGE_SAMPLE:
        return design.over_parts(partial(_most_leverage, fit), max) * (1 + 1e-6)
    some = design.glimpse()
    return 2 * _most_leverage(fit, some.take(spread_over(np.arange(len(some)), _LEVERAGE_SAMPLE)))
