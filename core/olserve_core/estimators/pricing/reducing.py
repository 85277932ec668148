"""A price model without some of its terms, from what the model stores.

The terms that remain keep their coefficients, and also take over what they can predict of the lost terms'
effects. So losing a term that hardly matters hardly moves a price, while a neighbourhood stands in for lost
coordinates. The similarity is then read at the expected position of a row, and what is still unexplained in
the clusters gets a small Gaussian process on the inputs that remain.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from olserve_core.design import Layout
from olserve_core.estimators.estimator import Fit, Terms, intercept_of
from olserve_core.estimators.monotone import Monotone
from olserve_core.estimators.pricing.axes import Space
from olserve_core.estimators.pricing.blocks import Blocks, regressed, within_bounds
from olserve_core.estimators.similarity import Clusters, Pricing, Similarity, likeness
from olserve_core.moments import Moments

_NOISE_IN_LOST = 2.0
"""Lost effects are estimates. They are predicted as if they came with so many times the fit's own noise."""
_STRETCH = 1.3
_NOISE = 1.5


def reduced(fit: Fit, layout: Layout, terms: Terms, space: Space | None, monotone: Monotone) -> Fit:
    assert fit.pricing
    moments, blocks = fit.moments, Blocks.of(layout, terms)
    is_kept = np.zeros(layout.width, bool)
    is_kept[blocks.columns] = True
    standing_in = blocks.settle(_with_response(fit, fit.coefficients * ~is_kept), None, 3)
    coefficients = within_bounds(standing_in, fit.coefficients * is_kept + standing_in.coefficients, monotone)
    own = dict(zip(layout.penalties, fit.penalties))
    ridge = blocks.settle(
        moments, np.minimum([own[block] for block in blocks.ranges], standing_in.penalties), 0
    )
    lost = fit.coefficients - coefficients
    lost_variance = lost @ moments.matrix() @ lost / moments.total_weight
    similarities: tuple[Similarity, ...] = ()
    if (clusters := fit.pricing.clusters) and fit.similarities:
        (full,) = fit.similarities
        expected = regressed(ridge, moments.times(full.projection * ~is_kept[:, None]))
        is_bound = monotone.bounds(moments).any(axis=0)
        expected[0] += moments.means[is_bound] @ expected[is_bound]
        expected[is_bound] = 0
        read = replace(full, projection=full.projection * is_kept[:, None] + expected)
        residuals = clusters.rows[:, -1] - clusters.rows @ coefficients
        damped, values = _damped(clusters, read, residuals)
        similarities = (damped,)
        if space:
            axes = _STRETCH * space.axes(clusters.rows.astype(np.float32), coefficients)
            process, more = _process(clusters, axes, residuals - values)
            similarities, values = (damped, process), values + more
        additive = clusters.rows @ lost
        squares = (additive + clusters.similar - values) ** 2 - additive**2
        lost_variance = max(lost_variance + np.average(squares, weights=clusters.weights), 0)
    lost_squares = float(lost_variance * moments.total_weight)
    return replace(
        fit,
        coefficients=coefficients,
        intercept=intercept_of(moments, coefficients),
        root=ridge.root,
        edf=min(float(1 + ridge.freedom.sum()), fit.edf),
        rss=fit.rss + lost_squares,
        ess=fit.ess - lost_squares,
        scale=(fit.sigma**2 + lost_squares / moments.n) ** 0.5,
        penalties=tuple(ridge.penalties.tolist()),
        pricing=Pricing(similarities),
    )


def _with_response(fit: Fit, coefficients: np.ndarray) -> Moments:
    """The fit's moments, with a combination of the columns as the response."""
    products = fit.moments.matrix().copy()
    products[-1] = products[:, -1] = with_columns = products @ coefficients
    products[-1, -1] = coefficients @ with_columns + _NOISE_IN_LOST * fit.rss
    return Moments.of(products, fit.moments.shift, fit.moments.n)


def _damped(clusters: Clusters, read: Similarity, residuals: np.ndarray) -> tuple[Similarity, np.ndarray]:
    """As much of the similarity, `read` at expected positions, as helps. Also gives its value by cluster."""
    projected = clusters.rows @ read.projection
    # The blur is that of a peak at a cluster's own centre, so it fades as the position becomes unknown.
    missed = np.abs(projected[:, 1:] - read.centres.T).sum()
    whole = np.abs(read.centres.T - read.centres.mean(axis=1)).sum() + 1e-300
    values = read.at(projected) + clusters.blur * max(1 - missed / whole, 0) ** 2
    mean = np.average(values, weights=clusters.weights)
    share = _useful_share(values - mean, residuals, clusters.weights)
    projection = read.projection.copy()
    projection[0, 0] -= mean
    projection[:, 0] *= share
    return Similarity(projection, read.centres, share * read.weights), share * (values - mean)


def _process(clusters: Clusters, axes: np.ndarray, residuals: np.ndarray) -> tuple[Similarity, np.ndarray]:
    """A Gaussian process through the clusters' residuals, and its value at each when that one is left out."""
    points = clusters.rows @ axes
    covariance = likeness(points, points.T)
    covariance.flat[:: len(points) + 1] += _NOISE * clusters.noise
    factor, _ = lapack.spotrf(covariance.T, overwrite_a=True)
    inverse, _ = lapack.strtri(factor, overwrite_c=True)
    solved = (inverse @ (residuals.astype(np.float32) @ inverse)).astype(float)
    values = residuals - solved / np.einsum("ij,ij->i", inverse, inverse)
    share = _useful_share(values, residuals, 1 / clusters.noise)
    return Similarity(np.pad(axes, ((0, 0), (1, 0))).astype(float), points.T, share * solved), share * values


def _useful_share(values: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> float:
    weighted = weights * values
    return float(np.clip(weighted @ residuals / (weighted @ values + 1e-300), 0, 1))
