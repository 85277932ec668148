"""The space in which listings are compared: its axes, and how far each one is stretched."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from olserve_core.design import Layout
from olserve_core.estimators.estimator import Terms
from olserve_core.estimators.pricing.blocks import kind_of
from olserve_core.estimators.similarity import likeness, weighted_distances

_MOST_AXES = 48
_LEAST_EFFECT = 0.03
"""As a share of the largest. A column with no effect of its own may still have one in company."""
_TOTAL_WEIGHT = 0.3
_BATCH, _STEPS = 500, 30
_LEARNING_RATE = 0.25
_PULL = 0.5
"""The precision of a prior that the axes are all stretched alike."""
_GROUP_VARIANCE = 0.5
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Space:
    """What the axes are made of: the columns of each input, and combinations that give a number's rank."""

    owned: dict[tuple[str, ...], np.ndarray]
    ranks: list[tuple[tuple[str, ...], range, np.ndarray]]

    @classmethod
    def of(cls, layout: Layout, terms: Terms, monotone: set[str]) -> Space:
        """It leaves out monotone columns and the trend of time, whose effects must be the additive ones."""
        axes = {variable.node.text: variable.axes for variable in layout.variables}
        owned, ranks = defaultdict[tuple[str, ...], list[int]](list), []
        for term in terms:
            if not (term.columns and monotone.isdisjoint(term.inputs)):
                continue
            trend = [block for block in term.penalties if kind_of(layout, term, block) in ("trend", "drift")]
            owned[term.inputs] += [c for c in term.columns if not any(c in block for block in trend)]
            own_axes = zip(term.penalties, axes.get(term.label, ()))
            ranks += [(term.inputs, block, np.array(axis)) for block, axis in own_axes if axis]
        return cls({inputs: np.array(columns, int) for inputs, columns in owned.items()}, ranks)

    def axes(self, rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """A matrix that takes design rows to each input's effect, each number's rank, and the whole effect.

        An axis is scaled by the root of its input's effect, and each of those three sets of axes to a set
        mean distance among the `rows`.
        """
        effects = np.zeros((len(coefficients), len(self.owned)), np.float32)
        for axis, columns in enumerate(self.owned.values()):
            effects[columns, axis] = coefficients[columns]
        ranks = np.zeros((len(coefficients), len(self.ranks)), np.float32)
        for axis, (_, block, weights) in enumerate(self.ranks):
            ranks[block, axis] = weights
        sizes = _spreads(rows, effects)
        size_of = dict(zip(self.owned, sizes + _LEAST_EFFECT * sizes.max(initial=0)))
        ranks *= np.sqrt([size_of[inputs] for inputs, *_ in self.ranks]) / _spreads(rows, ranks)
        total = effects.sum(axis=1, keepdims=True)
        sets = (effects / np.sqrt(sizes), 1), (ranks, 1), (total, _TOTAL_WEIGHT)
        axes = np.hstack([each * np.float32(weight / _mean_distance(rows @ each)) for each, weight in sets])
        return axes[:, np.argsort(-_spreads(rows, axes), kind="stable")[:_MOST_AXES]]


def _spreads(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return (rows @ axes).std(axis=0) + np.float32(1e-12)


def _mean_distance(points: np.ndarray) -> float:
    """Between two points. A gap between sorted values lies between each of those below and each above."""
    below = np.arange(1, len(points)) / len(points)
    return float((2 * below * (1 - below)) @ np.diff(np.sort(points, axis=0), axis=0).sum(axis=1)) + 1e-6


def stretches(points: np.ndarray, residuals: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The factor for each axis under which a Gaussian process best explains the residuals.

    Adam (Kingma and Ba) climbs the marginal likelihood of one batch of the points after another. A group's
    rows share an effect of their own, so that an axis earns nothing by telling the groups apart.
    """
    n, d = points.shape
    residuals = np.clip(residuals / (residuals.std() + 1e-300), -3, 3).astype(np.float32)
    size = min(n, _BATCH)
    logs = np.append(np.zeros(d + 1), np.log(0.5))  # the stretches, the signal and the noise
    mean, square = np.zeros((2, d + 2))
    for step in range(1, _STEPS + 1):
        batch = (int(step * _GOLDEN % 1 * n) + np.arange(size)) % n
        slopes = _slopes(logs, points[batch], residuals[batch], None if groups is None else groups[batch])
        slopes[:d] -= _PULL * max(size / n, 0.2) * (logs[:d] - logs[:d].mean())
        mean += 0.3 * (slopes - mean)
        square += 0.1 * (slopes**2 - square)
        rate = _LEARNING_RATE * (1 - 0.7 * step / _STEPS)
        logs += rate * mean / (1 - 0.7**step) / (np.sqrt(square / (1 - 0.9**step)) + 1)
    return np.exp(logs[:d], dtype=np.float32)


def _slopes(
    logs: np.ndarray, points: np.ndarray, residuals: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Of twice the log likelihood. With covariance C and a = C⁻¹r, a change dC adds Σ (aa' - C⁻¹) ∘ dC."""
    factors = np.exp(logs, dtype=np.float32)
    stretch, signal, noise = factors[:-2], factors[-2], factors[-1]
    points = points * stretch
    shared = signal * likeness(points, points.T)
    covariance = shared.copy()
    if groups is not None:
        covariance += np.float32(_GROUP_VARIANCE) * (groups[:, None] == groups)
    covariance.flat[:: len(points) + 1] += noise + 0.01
    factor, _ = lapack.spotrf(covariance.T, overwrite_a=True)
    solved, _ = lapack.spotrs(factor, residuals)
    precision, _ = lapack.spotri(factor, overwrite_c=True)
    weights = -blas.ssyr(-1, solved, a=precision, overwrite_a=True).T  # only the lower triangle is filled
    of_noise = noise * weights.trace()
    weights *= shared
    of_signal = 2 * weights.sum() - weights.trace()
    of_stretches = -2 * weighted_distances(np.ascontiguousarray(points.T), weights)
    return np.append(of_stretches, [of_signal, of_noise])
