"""The geometry of plots. It deals in numbers alone: templates write the SVG, and so escape all text."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any

import numpy as np
from markupsafe import Markup

from olserve_core.serving import label_of

Values = Sequence[float | None] | np.ndarray

_MARGIN = 0.04
_UNITS = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
_DAYS_PER_YEAR = 365.2425


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the places from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    @classmethod
    def over(cls, series: Sequence[Values], start: float, stop: float) -> Axis:
        """Wide enough for every finite value."""
        values = np.concatenate([np.array(each, float).ravel() for each in series])
        values = values[np.abs(values) < 1e300]
        low, high = (values.min().item(), values.max().item()) if len(values) else (0.0, 0.0)
        size = max(abs(low), abs(high))
        margin = _MARGIN * (high - low if high - low > 1e-12 * size + 1e-300 else size or 1)
        return cls(low - margin, high + margin, start, stop)

    def __call__(self, values: float | np.ndarray) -> Any:
        """The place of a value, or a list of those of an array. A value beyond the axis is at its end."""
        return np.interp(values, (self.low, self.high), (self.start, self.stop)).round(1).tolist()

    def ticks(self, kind: str = "number") -> list[tuple[float, str]]:
        """The places and labels of a few round values. `kind` may also be `count`, `date` or `log`."""
        if kind == "log":
            return self._log_ticks()
        if kind == "date":
            return self._date_ticks()
        step = _round_step((self.high - self.low) / 5.5)
        step = max(step, 1) if kind == "count" else step
        values = [n * step for n in range(ceil(self.low / step), floor(self.high / step) + 1)]
        ticks = [(self(value), _tick_label(value, step, max(-self.low, self.high))) for value in values]
        return ticks[:: 1 + (sum(len(label) for _, label in ticks) > 32)]

    def _log_ticks(self) -> list[tuple[float, str]]:
        """The axis holds logarithms to base 10."""
        factors = (1, 3) if self.high - self.low < 4 else (1,)
        powers = range(floor(self.low), ceil(self.high), ceil((self.high - self.low) / 6))
        values = [factor * 10.0**power for power in powers for factor in factors]
        return [(self(log10(v)), _tick_label(v, v, v)) for v in values if self.low <= log10(v) <= self.high]

    def _date_ticks(self) -> list[tuple[float, str]]:
        if self.high - self.low > 3 * _DAYS_PER_YEAR:
            first, last = (1970 + day / _DAYS_PER_YEAR for day in (self.low, self.high))
            return Axis(first, last, self.start, self.stop).ticks("count")
        days = {float(round(self.low + share * (self.high - self.low))) for share in (0.15, 0.5, 0.85)}
        return [(self(day), label_of(day, "date")) for day in sorted(days)]


def strip(*series: Values) -> Axis:
    """An axis across a table cell, in percent."""
    return Axis.over(series, 0, 100)


class Chart:
    """Two axes in a frame of `width` × `height`. Points with an undefined coordinate are left out."""

    def __init__(self, x: Sequence[Values], y: Sequence[Values], height: int = 260, width: int = 360) -> None:
        self.width, self.height = width, height
        self.y = Axis.over(y, height - 38, 8)
        label_room = 7 * max((len(label) for _, label in self.y.ticks()), default=0)
        self.x = Axis.over(x, min(26 + max(label_room, 28), width / 2), width - 12)

    def dots(self, x: Values, y: Values) -> Markup:
        radius = 3.5 if len(x) < 100 else 2.5 if len(x) < 1000 else 1.8
        return Markup("".join(f'<circle cx="{a}" cy="{b}" r="{radius}"/>' for a, b in self._places(x, y)))

    def line(self, x: Values, y: Values) -> str:
        """The `points` of a polyline."""
        return " ".join(f"{a},{b}" for a, b in self._places(x, y))

    def band(self, x: Values, lower: Values, upper: Values) -> str:
        """The `points` of a polygon."""
        return f"{self.line(x, lower)} {self.line(x[::-1], upper[::-1])}"

    def rule(self, intercept: float, slope: float) -> str:
        """The `points` of the part of a straight line that lies in the frame."""
        x = np.array([self.x.low, self.x.high])
        if slope:
            crossings = (np.array([self.y.low, self.y.high]) - intercept) / slope
            x = x.clip(crossings.min(), crossings.max())
        return self.line(x, intercept + slope * x)

    def extremes(
        self, x: Values, y: Values, labels: Sequence[int], corners: bool
    ) -> list[tuple[float, float, int]]:
        """Places and labels for the three points furthest from y = 0, or furthest into the right corners."""
        found: list[tuple[float, float, int]] = []
        for index in np.argsort(-np.square(np.array(y, float)) * (np.array(x, float) if corners else 1))[:3]:
            for a, b in self._places([x[index]], [y[index]]):
                if not any(abs(a - other[0]) < 60 and abs(b - other[1]) < 12 for other in found):
                    found.append((a, b, labels[index]))
        return found

    def _places(self, x: Values, y: Values) -> list[tuple[float, float]]:
        points = np.array([x, y], float)
        x, y = points[:, np.isfinite(points).all(axis=0)]
        return list(zip(self.x(x), self.y(y)))


def _round_step(least: float) -> float:
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _tick_label(value: float, step: float, largest: float) -> str:
    for unit, letter in _UNITS:
        if value and max(unit, 1e4) <= largest < 1e12 and step >= unit / 10:
            return f"{value / unit:.13g}{letter}"
    return f"{value:.13g}" if largest < 1e12 or step < largest / 100 else f"{value:.3g}"
