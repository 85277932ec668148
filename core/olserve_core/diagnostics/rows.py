"""Each training row's residual and influence, in closed form, as R's `influence.measures` gives them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import special
lazy import pandas as pd

from olserve_core.diagnostics.plain import is_plain, kind_of, solution_of
from olserve_core.errors import InputError, Notice, row_numbers
from olserve_core.model import FittedModel
from olserve_core.model.summary import t_quantile
from olserve_core.moments import Solution
from olserve_core.moments.coordinates import Coordinates
from olserve_core.moments.precision import rounding_of
from olserve_core.parallel import single_threaded_blas
from olserve_core.table import Data

Measure = Literal[
    "row",
    "fitted",
    "residual",
    "leverage",
    "standardized",
    "studentized",
    "cooks_distance",
    "dffits",
    "outlier",
    "bonferroni_p",
]
MEASURES: tuple[Measure, ...] = get_args(Measure)


def influence(model: FittedModel, data: Data) -> Influence:
    """The model's rows, given the dataset that it was fitted on."""
    return Influence(model, data)


class Influence:
    """Arrays with an entry for each row of the fit, on the model's scale. What is undefined is not finite.

    Leverage, and all that follows from it, is only for a model that `is_plain`.
    """

    @single_threaded_blas()
    def __init__(self, model: FittedModel, data: Data) -> None:
        self.model = model
        self.fit = fit = model.estimate
        self.design = model.design(data)
        self.is_plain = is_plain(model)
        moments = fit.moments
        self.fitted = fit.linear(self.design)
        self.residual = fit.residuals(self.design)
        self.scale = self.design.root_weights()
        self.pearson = self.residual if self.scale is None else self.residual * self.scale
        rounding = 1e-28 * (moments.norms[-1] + moments.total_weight * moments.shift[-1] ** 2)
        rss = self.pearson @ self.pearson
        if len(self.design) != moments.n or abs(rss - fit.rss) > 1e-6 * moments.norms[-1] + rounding:
            raise InputError("different_rows", "These are not the rows that the model was fitted on.")
        self.is_exact = fit.df_residual == 0 or fit.rss <= rounding
        """The residuals are rounding error, so nothing can be learned from them."""
        self.coordinates = Coordinates(self.design, moments, fit.root)
        self.leverage = np.full(len(self), np.nan)
        if self.is_plain:
            self.leverage = self.coordinates.leverages(self.scale)
            self.leverage[self.leverage >= 1 - rounding_of(moments, fit.root)] = 1
        self._slack = np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @cached_property
    def solution(self) -> Solution:
        return solution_of(self.model, "influence measures")

    def __len__(self) -> int:
        return len(self.design)

    @cached_property
    def row(self) -> np.ndarray:
        return self.design.rows + 1

    @cached_property
    def standardized(self) -> np.ndarray:
        scaled = self.pearson / (np.nan if self.is_exact else self.fit.sigma or np.nan)
        return scaled / np.sqrt(self._slack) if self.is_plain else scaled

    @cached_property
    def studentized(self) -> np.ndarray:
        """Infinite where the other rows are fitted exactly."""
        df = self.fit.df_residual
        left = df - self.standardized**2 if self.is_plain else np.nan
        with np.errstate(all="ignore"):
            return self.standardized * np.sqrt((df - 1) / np.where(left <= 1e-14 * df, 0, left))

    @cached_property
    def cooks_distance(self) -> np.ndarray:
        return self.standardized**2 * self.leverage / self._slack / (self.fit.edf or np.nan)

    @cached_property
    def dffits(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.studentized * np.sqrt(self.leverage / self._slack)

    @cached_property
    def outlier_limit(self) -> float:
        """Student's 0.975 quantile."""
        return t_quantile(0.95, self.fit.df_residual - 1)

    @cached_property
    def outlier(self) -> np.ndarray:
        return np.abs(self.studentized) > self.outlier_limit

    @cached_property
    def n_tested(self) -> int:
        """The number of rows that have a studentized residual."""
        return int(np.count_nonzero(~np.isnan(self.studentized)))

    @cached_property
    def press(self) -> float:
        return float(np.square(self.pearson / self._slack).sum())

    def p_values(self, positions: np.ndarray) -> np.ndarray:
        """Of the studentized residuals, two-sided and unadjusted."""
        return 2 * special.stdtr(self.fit.df_residual - 1, -np.abs(self.studentized[positions]))

    def measures(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {name: getattr(self, name)[positions] for name in MEASURES[:-1]}
        return found | {"bonferroni_p": np.minimum(self.n_tested * self.p_values(positions), 1)}

    @property
    def dfbetas_names(self) -> list[str]:
        return [self.design.layout.names[column] for column in self._dense_solution.kept]

    @single_threaded_blas()
    def dfbetas(self, positions: np.ndarray) -> np.ndarray:
        """A column for each estimated coefficient: how far the row moves it, in standard errors."""
        solution = self._dense_solution
        root = self.fit.unshifting(solution.kept) @ solution.inverse
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        rotation = solution.inverse @ root.T
        sizes = self.studentized[positions] / np.sqrt(self._slack[positions])
        sizes *= 1 if self.scale is None else self.scale[positions]

        changes = self.design.take(positions).times(rotation, solution.moments.shift)
        with np.errstate(invalid="ignore"):
            return np.multiply(changes, sizes[:, None], out=changes)

    def ranked(self, measure: Measure, descending: bool, start: int, stop: int) -> np.ndarray:
        """A stretch of the positions in sorted order. Ties keep row order, and what is undefined is last."""
        key = -np.abs(self.studentized) if measure == "bonferroni_p" else getattr(self, measure)
        return lowest(key * (-1.0 if descending else 1.0), stop, start)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.measures(np.arange(len(self)))).set_index("row")

    @cached_property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(self._warnings())

    @cached_property
    def _dense_solution(self) -> Solution:
        return solution_of(self.model, "DFBETAS", dense=True)

    def _warnings(self) -> Iterator[Notice]:
        rows = self.design.rows
        if not self.is_plain:
            yield Notice(
                "not_least_squares",
                f"The model has {kind_of(self.model)}. Leverage, influence, PRESS, VIFs and most tests "
                "are for plain least squares, so they are null. Residuals are standardized by sigma alone.",
            )
        if self.is_exact:
            reason = "The fit is exact, so scaled residuals, influence and tests are undefined."
            yield Notice("perfect_fit", reason)
        elif self.fit.df_residual == 1:
            reason = "With one residual degree of freedom, no residual can be studentized."
            yield Notice("no_residual_df", reason)
        elif (alone := np.isinf(self.studentized)).any():
            reason = f"Without {row_numbers(rows[alone])} the fit is exact, so studentizing gives infinity."
            yield Notice("perfect_fit", reason)
        if (pinned := self.leverage == 1).any():
            yield Notice(
                "leverage_one",
                f"Leverage is 1 in {row_numbers(rows[pinned])}: the others cannot predict such a row. Its "
                "scaled residuals, Cook's distance, DFFITS and DFBETAS are undefined, and so is PRESS.",
            )
        if self.fit.edf == 0 and self.is_plain:
            yield Notice("no_predictors", "No coefficient was estimated, so Cook's distance is undefined.")


def lowest(key: np.ndarray, stop: int, start: int = 0) -> np.ndarray:
    """`argsort(key, stable)[start:stop]`, in linear time if that stretch is short."""
    stop = min(stop, len(key))
    if start >= stop:
        return np.empty(0, np.intp)
    key = np.where(np.isnan(key), np.inf, key)
    head = np.partition(key, stop - 1)[:stop]
    low, high = np.partition(head, start)[start], head[-1]
    between = np.flatnonzero((key >= low) & (key <= high))
    skipped = start - np.count_nonzero(key < low)
    return between[np.argsort(key[between], kind="stable")[skipped : skipped + stop - start]]
