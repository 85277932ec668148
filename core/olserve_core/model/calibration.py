"""Intervals from out-of-fold residuals, in bands of the predicted value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from scipy import special

from olserve_core.design import Design
from olserve_core.estimators import Fit
from olserve_core.estimators.pricing.spread import learn_spread

_SCORES = np.linspace(-4, 4, 161)
"""The normal scores at which each band's residual quantiles are kept."""
_BAND_ROWS = 400
_MOST_BANDS = 6


@dataclass(frozen=True)
class Spread:
    """A shifted design row z has errors in proportion to exp(z @ coefficients) √(1 + leverage).

    `variance` is that of a normal law whose 90% interval is as wide as the errors', over all rows.
    """

    coefficients: np.ndarray
    variance: float


@dataclass(frozen=True)
class Calibration:
    """`quantiles[b]` describes the residuals of predictions near `centres[b]`, both on the model's scale.

    With a `spread`, those are of the residuals divided by it.
    """

    GRID: ClassVar[int] = len(_SCORES)
    centres: np.ndarray
    quantiles: np.ndarray
    unit_weight: Calibration | None = None
    """Of a weighted fit: the same for each residual times the root of its weight."""
    spread: Spread | None = None

    @classmethod
    def of(
        cls, predicted: np.ndarray, residuals: np.ndarray, weights: np.ndarray | None = None
    ) -> Calibration:
        n_bands = int(np.clip(len(predicted) // _BAND_ROWS, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(predicted), n_bands)
        centres = np.array([np.median(predicted[band]) for band in bands])
        unit_weight = None if weights is None else cls.of(predicted, residuals * np.sqrt(weights))
        return cls(centres, np.array([_quantiles(residuals[band]) for band in bands]), unit_weight)

    @classmethod
    def following_rows(
        cls, design: Design, fit: Fit, group: str | None, predicted: np.ndarray
    ) -> Calibration:
        """For a price model, from its out-of-fold predictions."""
        errors = design.response() - predicted
        coefficients, rows, scales = learn_spread(design, fit, group, errors)
        variance = (np.quantile(np.abs(errors), 0.9) / special.ndtri(0.95)) ** 2
        bands = cls.of(predicted[rows], errors[rows] / scales, design.take(rows).weights)
        return replace(bands, spread=Spread(coefficients, float(variance)))

    def margins(
        self, linear: np.ndarray, level: float, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """What to add to predictions for their lower and upper bounds. A weight of NaN is unknown."""
        lower, upper = self._at_level(level)
        margins = np.interp(linear, self.centres, lower), np.interp(linear, self.centres, upper)
        if weights is None or self.unit_weight is None:
            return margins
        with np.errstate(all="ignore"):
            own = self.unit_weight.margins(linear, level) / np.sqrt(weights)
        return np.where(np.isnan(weights), margins, own)

    @cached_property
    def _at_level(self) -> Callable[[float], np.ndarray]:
        @lru_cache(16)
        def bounds(level: float) -> np.ndarray:
            score = special.ndtri((1 + level) / 2)
            lower, upper = np.array([np.interp([-score, score], _SCORES, band) for band in self.quantiles]).T
            return np.array([np.minimum(lower, 0), np.maximum(upper, 0)])  # an interval holds its value

        return bounds


def _quantiles(residuals: np.ndarray) -> np.ndarray:
    """The ranks (n + 1)p of conformal prediction. Past the last residual, the tail is a normal one."""
    reach = max(-special.ndtri(1 / (len(residuals) + 1)), 0.1)
    inside = np.quantile(residuals, special.ndtr(_SCORES), method="weibull")
    return inside * np.maximum(np.abs(_SCORES) / reach, 1)
