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
_DEGREES = 2.0
"""Of the Student t whose weights the rows get. With so few, the fit is near the median."""
_AXIS_ROWS = 3000
_LEAST_SHARE = 1.0


@dataclass(frozen=True)
class Lessons:
    """The fit to the rows in memory, whose `residuals` are scaled by their weights. `members` number the
    rows' clusters."""

    penalties: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray
    variance: float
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
    return Lessons(ridge.penalties, ridge.coefficients, residuals, ridge.variance)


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
    # Under this whitening, the process has independent coefficients: it is one more block.
    among_centres = likeness(centres.T, centres)
    among_centres.flat[:: len(among_centres) + 1] += 1e-3
    whitening = lapack.strtri(lapack.spotrf(among_centres, lower=True)[0], lower=True)[0]
    features = blas.strmm(1, whitening, likeness(points, centres).T, lower=True, overwrite_b=True).T
    own = range(rows.matrix.shape[1] - 1, rows.matrix.shape[1] - 1 + len(whitening))
    joint = Rows(
        rows.positions, np.hstack([rows.matrix[:, :-1], features, rows.matrix[:, -1:]]), rows.weights, None
    )
    del features
    joint_blocks = Blocks(np.append(blocks.columns, own), [*blocks.ranges, own], blocks.kinds)
    residuals, penalties = effects.residuals, np.append(effects.penalties, 0.5)
    for count in range(2):
        progress(0.6 + 0.2 * count)
        problem = joint_blocks.problem(
            moments_of(joint.matrix, rows.weights * robust_weights(residuals, residuals))
        )
        ridge = problem.at(penalties)
        similar_edf = float(ridge.freedom[-1])
        share = ridge.variance / effects.variance
        penalties = np.append(
            effects.penalties * np.clip(share, _LEAST_SHARE, 1),
            np.clip(ridge.penalties[-1] * np.exp(ridge.pulls[-1]), 1e-3, 1e6),
        )
        ridge = problem.at(penalties)
        residuals = joint.residuals(ridge.coefficients) * np.sqrt(rows.weights)
    weights = whitening.T @ ridge.coefficients[own]
    similarity = Similarity(np.pad(axes, ((0, 0), (1, 0))).astype(float), centres, weights)
    coefficients = np.append(ridge.coefficients[: own.start], 0)
    return Lessons(penalties[:-1], coefficients, residuals, ridge.variance, similar_edf, similarity, members)
