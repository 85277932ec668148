"""What a price model learns from rows held in memory: its penalties, robust weights and similarity."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from olserve_core.estimators.pricing.axes import Space, stretches
from olserve_core.estimators.pricing.blocks import Blocks, moments_of
from olserve_core.estimators.pricing.clustering import cluster
from olserve_core.estimators.pricing.rows import GROUP_VARIANCE, Rows, means_by
from olserve_core.estimators.similarity import Similarity, likeness
from olserve_core.progress import Progress

FEWEST_FOR_SIMILARITY = 50
_DEGREES = 1.5
"""Of the Student t whose weights the rows get. With so few, the fit is near the median."""
_AXIS_ROWS = 3000
_JOINT_ROUNDS = 3
_BESIDE_SIMILARITY = 1.5
"""The additive penalties rise by this factor, since the similarity can take on their work."""
_FIRST_PENALTY, _PENALTY_RANGE = 0.5, (1e-3, 1e6)
_STEP = 1.4
"""Fellner and Schall's update falls short, and the similarity's penalty gets only a round or two of it."""


@dataclass(frozen=True)
class Lessons:
    """The fit to the rows in memory, whose `residuals` are scaled by their weights. `members` number the
    rows' clusters."""

    penalties: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray
    similar_edf: float = 0.0
    similarity: Similarity | None = None
    members: np.ndarray | None = None


def robust_weights(residuals: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Student t weights, at the scale of the residuals `like`, for which they have a mean of 1."""
    scale = 1.4826 * np.median(np.abs(like)) + 0.05 * like.std() + 1e-150
    weights, usual = (1 / (_DEGREES + np.minimum((each / scale) ** 2, 1e8)) for each in (residuals, like))
    return weights / usual.mean()


def outlying(residuals: np.ndarray) -> np.ndarray:
    """The part of each residual that its robust weight discounts."""
    return residuals * (1 - robust_weights(residuals, residuals))


def learn_effects(rows: Rows, blocks: Blocks, progress: Progress) -> Lessons:
    """The additive fit. With groups, the penalties are those that suit a new group."""
    weights, penalties = rows.weights, None
    for count, n_rounds in enumerate((3, 2, 1)):
        progress(count / 3)
        ridge = blocks.settle(moments_of(rows.within_groups(weights), weights), penalties, n_rounds)
        penalties = ridge.penalties
        if rows.groups is not None:
            ridge = blocks.settle(moments_of(rows.matrix, weights), penalties * (1 + GROUP_VARIANCE), 0)
        residuals = rows.residuals(ridge.coefficients) * np.sqrt(rows.weights)
        weights = rows.weights * robust_weights(residuals, residuals)
    return Lessons(ridge.penalties, ridge.coefficients, residuals)


def learn_similarity(
    rows: Rows, blocks: Blocks, space: Space, effects: Lessons, progress: Progress
) -> Lessons:
    """Fit the effects again beside a Gaussian process, which is held at the clusters' centres (Nyström)."""
    axes = space.axes(rows.matrix[:_AXIS_ROWS], effects.coefficients)
    axes *= stretches(rows.matrix @ axes, effects.residuals, rows.groups)
    progress(0.4)
    points = rows.matrix @ axes
    members = cluster(points)
    centres = means_by(members, points, np.ones(len(points))).T
    whitening = _whitening(centres)
    joint = rows.beside(blas.strmm(1, whitening, likeness(points, centres).T, lower=True, overwrite_b=True).T)
    first = rows.matrix.shape[1] - 1
    own = range(first, first + len(whitening))
    blocks = Blocks(np.append(blocks.columns, own), [*blocks.ranges, own], blocks.kinds)
    residuals = effects.residuals
    penalties = np.append(_BESIDE_SIMILARITY * effects.penalties, _FIRST_PENALTY)
    for count in range(_JOINT_ROUNDS):
        progress(0.6 + 0.4 * count / _JOINT_ROUNDS)
        weights = rows.weights * robust_weights(residuals, residuals)
        problem = blocks.problem(moments_of(joint.matrix, weights))
        ridge = problem.at(penalties.copy())
        if count < _JOINT_ROUNDS - 1:
            penalties[-1] = np.clip(penalties[-1] * np.exp(_STEP * ridge.pulls[-1]), *_PENALTY_RANGE)
            similar_edf = float(ridge.freedom[-1])
        residuals = joint.residuals(ridge.coefficients) * np.sqrt(rows.weights)
    projection = np.pad(axes, ((0, 0), (1, 0))).astype(float)
    similarity = Similarity(projection, centres, whitening.T @ ridge.coefficients[own])
    coefficients = np.append(ridge.coefficients[:first], 0)
    return Lessons(penalties[:-1], coefficients, residuals, similar_edf, similarity, members)


def _whitening(centres: np.ndarray) -> np.ndarray:
    """Under it, the likenesses to the centres have independent coefficients, as any penalised block does."""
    covariance = likeness(centres.T, centres)
    covariance.flat[:: len(covariance) + 1] += 1e-3
    return lapack.strtri(lapack.spotrf(covariance, lower=True)[0], lower=True)[0]
