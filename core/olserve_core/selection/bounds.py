"""A lower bound on the RSS of every subset below a level, at each size.

Dropping a set D of terms adds b_D' V_DD^-1 b_D to the RSS, which is at least 2 x'b_D - x'V_DD x for any x.
Let x_G be a multiple of u_G = V_GG^-1 b_G for each term G, so that a factor counts as one direction. With
M_GH = u_G' V_GH u_H, and c_G = M_GG the cost of dropping G alone, the rise is at least the sum over D of

    w_G = c_G^2 / (c_G + sum over H != G of max(M_GH, 0) s_H / s_G)

for any positive s; the root of a term's width does well. Only positive M_GH count: where it is negative,
dropping both terms costs more than dropping each. A knapsack over w then gives the bound at each size.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.kernels import helper, routine
from olserve_core.selection.levels import Levels
from olserve_core.selection.nodes import FIXED

_NEVER = 1e150


class Bounds(NamedTuple):
    """For each level: only sizes from `lowest` to `highest` can still win, none with less than `ratio`."""

    lowest: np.ndarray
    highest: np.ndarray
    ratio: np.ndarray
    m: np.ndarray  # max(M, 0), off the diagonal
    s: np.ndarray
    overlap: np.ndarray  # m @ s, over the terms still to branch on
    knapsack: np.ndarray  # shared: the least RSS after dropping q columns


@routine
def allocate_bounds(levels: Levels) -> Bounds:
    depth, n_free = levels.term.shape
    lowest, highest = np.empty(depth, np.int64), np.empty(depth, np.int64)
    m, s, overlap = np.empty((depth, n_free, n_free)), np.empty((depth, n_free)), np.empty((depth, n_free))
    return Bounds(lowest, highest, np.empty(depth), m, s, overlap, np.empty(levels.b.shape[1] + 1))


@helper
def weigh(levels: Levels, bounds: Bounds, level: int, row: np.ndarray) -> None:
    """Work out m, s and the overlaps of a new level. `row` is scratch space."""
    v, u, edge, m, s = levels.v, levels.u, levels.edge, bounds.m, bounds.s
    count = levels.count[level]
    span = edge[level, count]
    for g in range(count):
        s[level, g] = np.sqrt(edge[level, g + 1] - edge[level, g])
    for g in range(count):
        if span == count:
            weight = u[level, g]
            for h in range(count):
                m[level, g, h] = weight * v[level, g, h] * u[level, h]
        else:
            for j in range(span):
                row[j] = 0.0
            for i in range(edge[level, g], edge[level, g + 1]):
                weight = u[level, i]
                for j in range(span):
                    row[j] += weight * v[level, i, j]
            for h in range(count):
                total = 0.0
                for j in range(edge[level, h], edge[level, h + 1]):
                    total += row[j] * u[level, j]
                m[level, g, h] = total
        m[level, g, g] = total = 0.0
        for h in range(count):
            positive = m[level, g, h] if m[level, g, h] > 0 else 0.0
            m[level, g, h] = positive
            total += positive * s[level, h]
        bounds.overlap[level, g] = total


@helper
def narrow(levels: Levels, bounds: Bounds, reach: np.ndarray, level: int, last: int) -> int:
    """Bound both branches on the term `last`: the child, which drops it, and this level, which fixes it.

    A branch that cannot win is left with `highest` at -1. Returns the operations spent.
    """
    edge, knapsack, overlap, s = levels.edge, bounds.knapsack, bounds.overlap, bounds.s
    size, rss, lowest, highest = (
        levels.size[level],
        levels.rss[level],
        bounds.lowest[level],
        bounds.highest[level],
    )
    most = min(edge[level, last], size - lowest)
    knapsack[0] = rss
    for q in range(most):
        knapsack[q + 1] = _NEVER
    cost = w = 0.0
    for g in range(last + 1):
        cost = levels.cost[level, g]
        w = cost * cost / (cost + overlap[level, g] / s[level, g])
        overlap[level, g] = max(overlap[level, g] - bounds.m[level, last, g] * s[level, last], 0.0)
        if g < last and levels.state[level, levels.term[level, g]] != FIXED:
            width = edge[level, g + 1] - edge[level, g]
            for q in range(min(most, edge[level, g + 1]), width - 1, -1):
                at, before = np.uint64(q), np.uint64(q - width)
                knapsack[at] = knapsack[before] + w if knapsack[before] + w < knapsack[at] else knapsack[at]
    for branch in range(level + 1, level - 1, -1):
        dropping = branch > level
        top = size - (edge[level, last + 1] - edge[level, last]) * dropping
        low, high, least = size, -1, 1.0
        for q in range(max(top - highest, 1 - dropping), min(most, top - lowest) + 1):
            ratio = (max(knapsack[q] + w, rss + cost) if dropping else knapsack[q]) * reach[top - q]
            if ratio < 1:
                low, high, least = top - q, max(high, top - q), min(least, ratio)
        bounds.lowest[branch], bounds.highest[branch] = low, high
        bounds.ratio[branch] = max(least, bounds.ratio[level])
    return last * most // 2 + 50
