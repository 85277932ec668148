"""What a price model stores beside its coefficients, and how a row is compared with it."""

from dataclasses import dataclass, field

import numpy as np

from olserve_core.design import Block
from olserve_core.kernels import REORDER, kernel

_ROWS_AT_ONCE = 256
_FARTHEST = 60
"""At this distance a likeness is nothing, yet not so small as to slow the arithmetic down."""


@dataclass(frozen=True)
class Similarity:
    """A function of a shifted design row z: u₀ + Σ weightsⱼ exp(-‖u₁… - centreⱼ‖₁), for u = z @ projection.

    The projection is width × (1 + d), and the centres are d × m. The linear part u₀ takes away what the
    additive terms could have said, so that the coefficients are whole effects.
    """

    projection: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "centres", np.ascontiguousarray(self.centres, np.float32))

    def at(self, projected: np.ndarray) -> np.ndarray:
        """Its value for each row of u."""
        values = projected[:, 0].astype(float)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            values[rows] += np.vecdot(likeness(projected[rows, 1:], self.centres), self.weights)
        return values

    def of_block(self, block: Block) -> np.ndarray:
        return self.at(block.times(self.projection))

    def is_sound(self, width: int) -> bool:
        arrays = self.projection, self.centres, self.weights
        shapes = (width, 1 + len(self.centres)), (len(self.centres), len(self.weights)), (len(self.weights),)
        return all(array.shape == shape and np.isfinite(array).all() for array, shape in zip(arrays, shapes))


@dataclass(frozen=True)
class Clusters:
    """Means over separate sets of five or more similar rows. They stand in for the rows in a reduced fit.

    `rows` are shifted design rows with the response. `similar` is the mean of the similarity, which is `blur`
    more than the similarity of the mean. `noise` is larger for few rows, or for rows of a large group.
    """

    rows: np.ndarray
    similar: np.ndarray
    blur: np.ndarray
    weights: np.ndarray
    noise: np.ndarray

    def is_sound(self, width: int) -> bool:
        m = len(self.rows)
        vectors = self.similar, self.blur, self.weights, self.noise
        shapes = [(self.rows, (m, width)), *((vector, (m,)) for vector in vectors)]
        fit = all(array.shape == shape and np.isfinite(array).all() for array, shape in shapes)
        return bool(fit and m and (self.weights > 0).all() and (self.noise > 0).all())


@dataclass(frozen=True)
class Pricing:
    """The `similarities` add to a fit's linear prediction. `most_missing` counts one training row's gaps."""

    similarities: tuple[Similarity, ...]
    clusters: Clusters | None = None
    importance: dict[str, float] = field(default_factory=dict)
    most_missing: int = 0

    def is_sound(self, width: int) -> bool:
        sizes = [len(each.weights) for each in self.similarities]
        if sizes != ([len(self.clusters.rows)] if self.clusters else []):
            return False
        return all(each.is_sound(width) for each in self.similarities) and (
            not self.clusters or self.clusters.is_sound(width)
        )


def likeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """exp(-city-block distance) in single precision, from n × d points to d × m centres."""
    result = _negated_distances(
        np.ascontiguousarray(points, np.float32), np.ascontiguousarray(centres, np.float32)
    )
    return np.exp(result, out=result)


@kernel()
def _negated_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    result = np.zeros((len(points), centres.shape[1]), np.float32)
    for i in range(len(points)):
        row = result[i]
        for axis in range(len(centres)):
            position, others = points[i, axis], centres[axis]
            for j in range(len(row)):
                row[j] -= abs(position - others[j])
        for j in range(len(row)):
            row[j] = max(row[j], np.float32(-_FARTHEST))
    return result


@kernel(fastmath=REORDER)
def weighted_distances(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each axis of d × n points, the sum over pairs i < j of weightsᵢⱼ times their distance along it."""
    totals = np.zeros(len(points))
    for i in range(len(weights)):
        row = weights[i]
        for axis in range(len(points)):
            others, total = points[axis], np.float32(0)
            for j in range(i):
                total += row[j] * abs(others[i] - others[j])
            totals[axis] += total
    return totals
