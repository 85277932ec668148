"""Rows in small sets of near neighbours, whose means are all that a price model keeps of them."""

import numpy as np

from olserve_core.estimators.pricing.blocks import rounded
from olserve_core.estimators.pricing.rows import Rows, means_by
from olserve_core.estimators.similarity import Clusters, Similarity

LEAST_ROWS = 5
_MOST_CLUSTERS = 1000
_ROWS_AT_ONCE = 2048
_SHARED_NOISE = 0.2
_GROUP_CORRELATION = 0.1


def cluster(points: np.ndarray) -> np.ndarray:
    """Number each point's cluster, by microaggregation (Domingo-Ferrer and Mateo-Sanz).

    Among the first points, the outermost one left takes its four nearest, over and over. Every other point
    then joins the nearest of those clusters.
    """
    points = points - points.mean(axis=0)
    n_clusters = min(len(points) // LEAST_ROWS, _MOST_CLUSTERS)
    first = points[: n_clusters * LEAST_ROWS]
    members = np.full(len(points), -1)
    halves = np.vecdot(first, first) / 2
    number = 0
    for point in np.argsort(-halves, kind="stable").tolist():
        if members[point] < 0:
            distances = halves - first @ first[point]
            distances[point] = -np.inf
            nearest = np.argpartition(distances, LEAST_ROWS - 1)[:LEAST_ROWS]
            members[nearest] = number
            halves[nearest] = np.inf
            number += 1
    centres = means_by(members[: len(first)], first, np.ones(len(first)))
    for start in range(len(first), len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        members[rows] = (np.vecdot(centres, centres) / 2 - points[rows] @ centres.T).argmin(axis=1)
    return members


def summarised(rows: Rows, members: np.ndarray, outlying: np.ndarray, similarity: Similarity) -> Clusters:
    """Each response is first moved in by what is `outlying` in it. Weights could leave a mean all one row."""
    evenly = np.ones(len(members))
    means = means_by(members, rows.matrix, evenly)
    means[:, -1] -= means_by(members, outlying, evenly)
    similar = means_by(members, similarity.at(rows.matrix @ similarity.projection), evenly)
    blur = similar - similarity.at(means @ similarity.projection)
    totals = np.bincount(members, rows.weights)
    noise = _SHARED_NOISE + (1 - _SHARED_NOISE) * LEAST_ROWS / totals
    if rows.groups is not None:
        noise *= means_by(
            members, 1 + _GROUP_CORRELATION * (np.bincount(rows.groups)[rows.groups] - 1), evenly
        )
    return Clusters(rounded(means), similar, blur, totals, noise)
