"""A fitted model: all that predicting needs, at a size that does not grow with the rows."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from olserve_core.auto.screening import Exclusion
from olserve_core.auto.target import SetAside
from olserve_core.design import Blueprint, Design, Layout, prepare
from olserve_core.design.layout import predictor_layout
from olserve_core.errors import Notice
from olserve_core.fitting import Gram, Solution, solve
from olserve_core.fitting.summary import Coefficient, FitStatistics
from olserve_core.prediction.calibration import Calibration
from olserve_core.prediction.response import Inverse, ResidualLaw, inverse_of
from olserve_core.recipe import Recipe
from olserve_core.table import Data
from olserve_core.validation.metrics import Metrics

if TYPE_CHECKING:
    import pandas as pd

    from olserve_core.prediction.predictor import Predictor


@dataclass(frozen=True)
class Summary:
    """What a reader sees of a model."""

    formula: str
    terms: tuple[str, ...]
    coefficients: tuple[Coefficient, ...]
    fit: FitStatistics
    warnings: tuple[Notice, ...]
    metrics: Metrics | None = None
    """Out of fold, for a calibrated model."""
    excluded: tuple[Exclusion, ...] | None = None
    set_aside: SetAside | None = None


@dataclass(frozen=True)
class Model:
    """The Gram holds the constant and aliased columns too, so any subset of terms can be fitted."""

    recipe: Recipe
    summary: Summary
    blueprint: Blueprint
    gram: Gram
    dataset_columns: tuple[str, ...]
    leverage_limit: float
    robust_root: np.ndarray | None = None
    """L with LL' the covariance of the solution's coefficients, unless that is the classical one."""
    residual_law: ResidualLaw | None = None
    """Present exactly when predictions undo a transform of the response."""
    calibration: Calibration | None = None

    @cached_property
    def layout(self) -> Layout:
        return predictor_layout(self.blueprint)

    @cached_property
    def solution(self) -> Solution:
        return solve(self.gram, self.layout.columns_of())

    @cached_property
    def inverse(self) -> Inverse:
        """From the model's scale to that of `value`. It has no column if that is not a column's own."""
        inverse = inverse_of(self.layout)
        return inverse if self.residual_law or not inverse.steps else Inverse()

    @cached_property
    def predictor(self) -> Predictor:
        from olserve_core.prediction.predictor import Predictor

        return Predictor(self)

    @property
    def coefficients(self) -> pd.DataFrame:
        import pandas as pd

        table = pd.DataFrame(map(asdict, self.summary.coefficients)).set_index("name")
        return table.astype(dict.fromkeys(table.columns.drop(["term", "aliased"]), float))

    @property
    def fit(self) -> FitStatistics:
        return self.summary.fit

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.summary.warnings

    def predict(self, data: Data, **options: Any) -> pd.DataFrame:
        """One row of results for each row of data. The options are those of `Options`."""
        from olserve_core.prediction.results import Options

        predictor = self.predictor
        return predictor.predict(predictor.reader.table(data), Options(**options)).frame()

    def design(self, data: Data) -> Design:
        """The model's columns on its training rows, given the dataset that it was fitted on."""
        recipe, own, known = self.recipe, self.layout.formula, self.blueprint.learned
        if recipe.selection:  # its rows are complete in the whole scope
            return recipe.prepare(data, known)[0].with_terms(own.terms)
        return prepare(own, data, recipe.where, recipe.weights, recipe.group, known)[0]
