"""A lower bound, at each size, on the RSS of every subset of a node.

With V, b and u as in `stack`, dropping a set D of terms raises the RSS by b_D' V_DD^-1 b_D.

1. For any x, that is at least 2 x'b_D - x'V_DD x, because the difference is a square.
2. Take x_G = t_G u_G for each term G, with t_G >= 0, so that a factor counts as one direction. Write
   M_GH = u_G' V_GH u_H. Then c_G = M_GG is the cost of dropping G alone, and the rise is at least

       2 sum_G t_G c_G - sum_G sum_H t_G t_H M_GH.

3. Leave out the negative M_GH, which only lowers this. For any positive s, 2 t_G t_H is at most
   t_G^2 s_H / s_G + t_H^2 s_G / s_H. That separates the terms, and the rise is at least

       sum_G (2 t_G c_G - t_G^2 (c_G + o_G / s_G)),   where o_G = sum_(H != G) max(M_GH, 0) s_H.

   The overlap o_G may run over all the free terms, not only D, so it does not depend on D.
4. The best t_G is c_G / (c_G + o_G / s_G). So the rise is at least the sum over D of

       w_G = c_G^2 / (c_G + o_G / s_G).

The least such sum over sets with q columns in all is a knapsack problem, and bounds the subsets that are q
smaller than the node. The root of a term's width does well as s.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.exact.nodes import FIXED
from olserve_core.selection.exact.stack import Stack
from olserve_core.selection.kernels import inlined, routine

PRUNED = -1
"""The `highest` size of a node in which none can win."""
_NEVER = 1e150


class Bounds(NamedTuple):
    """What is known of each node on the stack."""

    lowest: np.ndarray  # (depths,) the least size that can still win
    highest: np.ndarray  # (depths,) the greatest
    ratio: np.ndarray  # (depths,) no subset has a lower one
    m: np.ndarray  # (depths, free terms, free terms) max(M, 0), with a zero diagonal
    s: np.ndarray  # (depths, free terms)
    overlap: np.ndarray  # (depths, free terms) o, over the terms still to branch on
    knapsack: np.ndarray  # (p + 1,) the least RSS after dropping q columns, for the node in hand


@routine
def allocate_bounds(stack: Stack) -> Bounds:
    n_depths, n_free = stack.term.shape
    return Bounds(
        lowest=np.empty(n_depths, np.int64),
        highest=np.empty(n_depths, np.int64),
        ratio=np.empty(n_depths),
        m=np.empty((n_depths, n_free, n_free)),
        s=np.empty((n_depths, n_free)),
        overlap=np.empty((n_depths, n_free)),
        knapsack=np.empty(stack.b.shape[1] + 1),
    )


@inlined
def compute_overlaps(stack: Stack, bounds: Bounds, depth: int, row: np.ndarray) -> None:
    """Work out m, s and the overlaps of a new node. `row` is scratch space."""
    v, u, edge = stack.v, stack.u, stack.edge
    m, s = bounds.m, bounds.s
    n_terms = stack.n_open[depth]
    n_columns = edge[depth, n_terms]
    for g in range(n_terms):
        s[depth, g] = np.sqrt(edge[depth, g + 1] - edge[depth, g])
    for g in range(n_terms):
        if n_columns == n_terms:
            weight = u[depth, g]
            for h in range(n_terms):
                m[depth, g, h] = weight * v[depth, g, h] * u[depth, h]
        else:
            for j in range(n_columns):
                row[j] = 0.0
            for i in range(edge[depth, g], edge[depth, g + 1]):
                weight = u[depth, i]
                for j in range(n_columns):
                    row[j] += weight * v[depth, i, j]
            for h in range(n_terms):
                total = 0.0
                for j in range(edge[depth, h], edge[depth, h + 1]):
                    total += row[j] * u[depth, j]
                m[depth, g, h] = total
        m[depth, g, g] = 0.0
        overlap = 0.0
        for h in range(n_terms):
            positive = m[depth, g, h] if m[depth, g, h] > 0 else 0.0
            m[depth, g, h] = positive
            overlap += positive * s[depth, h]
        bounds.overlap[depth, g] = overlap


@inlined
def bound_branches(stack: Stack, bounds: Bounds, inverse_limits: np.ndarray, depth: int, last: int) -> int:
    """Bound both branches on the term `last`: the child, which drops it, and this node, which fixes it.

    Returns the operations spent.
    """
    size, rss = stack.size[depth], stack.rss[depth]
    lowest, highest = bounds.lowest[depth], bounds.highest[depth]
    most_dropped = min(stack.edge[depth, last], size - lowest)
    _fill_knapsack(stack, bounds, depth, last, most_dropped)
    last_cost = stack.cost[depth, last]
    last_rise = _least_rise(stack, bounds, depth, last)
    last_width = stack.edge[depth, last + 1] - stack.edge[depth, last]
    for branch in range(depth + 1, depth - 1, -1):
        dropping = branch > depth
        branch_size = size - last_width * dropping
        low, high = size, PRUNED
        least_ratio = 1.0
        for q in range(max(branch_size - highest, 1 - dropping), min(most_dropped, branch_size - lowest) + 1):
            least_rss = (
                max(bounds.knapsack[q] + last_rise, rss + last_cost) if dropping else bounds.knapsack[q]
            )
            ratio = least_rss * inverse_limits[branch_size - q]
            if ratio < 1:
                low = branch_size - q
                high = max(high, branch_size - q)
                least_ratio = min(least_ratio, ratio)
        bounds.lowest[branch], bounds.highest[branch] = low, high
        bounds.ratio[branch] = max(least_ratio, bounds.ratio[depth])
    return last * most_dropped // 2 + 50


@inlined
def _fill_knapsack(stack: Stack, bounds: Bounds, depth: int, last: int, most_dropped: int) -> None:
    """Over the terms before `last`. Then `last` leaves their overlaps, since this node will fix it."""
    knapsack, overlap = bounds.knapsack, bounds.overlap
    knapsack[0] = stack.rss[depth]
    for q in range(most_dropped):
        knapsack[q + 1] = _NEVER
    for g in range(last):
        rise = _least_rise(stack, bounds, depth, g)
        overlap[depth, g] = max(overlap[depth, g] - bounds.m[depth, last, g] * bounds.s[depth, last], 0.0)
        if stack.state[depth, stack.term[depth, g]] == FIXED:
            continue
        width = stack.edge[depth, g + 1] - stack.edge[depth, g]
        for q in range(min(most_dropped, stack.edge[depth, g + 1]), width - 1, -1):
            at = np.uint64(q)  # unsigned, so no wraparound check stops vectorising
            with_term = knapsack[np.uint64(q - width)] + rise
            knapsack[at] = with_term if with_term < knapsack[at] else knapsack[at]


@inlined
def _least_rise(stack: Stack, bounds: Bounds, depth: int, g: int) -> float:
    """w_G."""
    cost = stack.cost[depth, g]
    return cost * cost / (cost + bounds.overlap[depth, g] / bounds.s[depth, g])
