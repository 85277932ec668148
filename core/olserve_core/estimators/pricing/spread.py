"""How large a price model's error is likely to be for each listing, learned from out-of-fold errors."""

from dataclasses import replace

import numpy as np

from olserve_core.design import Design
from olserve_core.estimators.estimator import Fit
from olserve_core.estimators.pricing.blocks import Blocks, moments_of
from olserve_core.estimators.pricing.rows import Rows

_FOLDS = 5
_FEWEST_ROWS = 200
_MARGIN, _MOST_MARGIN = 2.0, 0.1
_GROUP_SHARE = 0.01
_LARGEST_RATIO = 5.0
_POWERS = np.linspace(0, 1.25, 6)


def learn_spread(
    design: Design, fit: Fit, group: str | None, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients c for which a row z has errors in proportion to exp(z @ c) √(1 + leverage).

    They are a shrunken gamma regression of the errors' sizes. Also gives the positions of the rows that it
    used, and each one's scale as learned without that row or its group.
    """
    rows = Rows.of(design, group)
    leverages = np.square(rows.matrix @ fit.root.matrix.astype(np.float32)).sum(axis=1)
    novelty = 1 / np.sqrt(1 - np.minimum(leverages * fit.moments.total_weight / fit.moments.n, 0.8))
    sizes = np.abs(errors[rows.positions]) / novelty
    sizes = np.minimum(sizes, np.quantile(sizes, 0.995))
    if len(sizes) < _FEWEST_ROWS or not sizes.any():
        return np.zeros(design.layout.width), rows.positions, novelty
    sizes /= sizes.mean()
    rows = replace(rows, weights=np.ones(len(sizes)))
    blocks = Blocks.of(design.layout, design.layout.terms)
    logs, penalties = np.zeros(len(sizes)), np.full(len(blocks.ranges), 300.0)
    for n_rounds in (3, 1):
        rows.matrix[:, -1] = logs + np.minimum(sizes / np.exp(logs), _LARGEST_RATIO) - 1
        within = moments_of(rows.within_groups(rows.weights), rows.weights)
        penalties = blocks.settle(within, penalties, n_rounds).penalties
        moments = moments_of(rows.matrix, rows.weights)
        coefficients = blocks.settle(moments, penalties, 0).coefficients
        logs = rows.matrix @ coefficients.astype(np.float32)
    folds = (np.arange(len(sizes)) if rows.groups is None else rows.groups) % _FOLDS
    held_out = np.zeros(len(sizes))
    for is_out in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        without = blocks.settle(moments_of(rows.matrix[~is_out], rows.weights[~is_out]), penalties, 0)
        held_out[is_out] = rows.matrix[is_out] @ without.coefficients
    # The power of the scales that has the best held-out likelihood, which is 0 if they are only noise.
    scales = np.exp(np.outer(_POWERS, held_out))
    power = _POWERS[np.argmin(np.log((sizes / scales).mean(axis=1)) + np.log(scales).mean(axis=1))]
    coefficients = power * coefficients
    scales = novelty * np.exp(power * held_out)
    if rows.groups is None:
        return coefficients, rows.positions, scales
    # A large group's rows err together. So it has a limited say, and few groups call for a margin.
    counts = np.bincount(rows.groups)
    coefficients[0] += min(_MARGIN * (counts @ counts) / len(sizes) ** 2, _MOST_MARGIN)
    most = max(_GROUP_SHARE * len(sizes), np.median(counts))
    is_heard = np.random.default_rng(0).random(len(sizes)) < most / counts[rows.groups]
    return coefficients, rows.positions[is_heard], scales[is_heard]
