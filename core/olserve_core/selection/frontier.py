"""Works through the open nodes of the exact search.

A node is set up afresh from the accurate vectors, so rounding does not build up. If its free terms are
dependent, or nearly so, it has no trustworthy inverse: it is bounded by its own RSS and split instead.
"""

import numpy as np

from olserve_core.selection.branching import dive
from olserve_core.selection.kernels import helper, kernel, routine
from olserve_core.selection.nodes import FIXED, FREE, OUT, Lane, Root, push, report, vacancies
from olserve_core.selection.subspace import ALIASED, dot, gather, orthonormalize, square

_DEPENDENT = 1e-3
"""A free column with less of its length outside the others would cost the inverse over six digits."""

_DIVE_PER_SETUP = 20
"""Dives are short, so that effort goes where the bound is weakest, but long enough to repay the set-up."""


def explore(lane: Lane, states: np.ndarray, ratios: np.ndarray, budget: int) -> int:
    """Expand nodes in order until about `budget` operations are spent, and return how many were done."""
    spent = 0
    for done, (state, ratio) in enumerate(zip(states, ratios)):
        if spent > budget or vacancies(lane.pending) < len(state) + 3 or vacancies(lane.found) < 2:
            return done
        work, root = _expand(lane, state.copy(), ratio)
        spent += work
        if root is not None:
            spent += dive(lane, root, min(budget, max(_DIVE_PER_SETUP * work, budget // 8)))
    return len(states)


@kernel
def _expand(lane: Lane, state: np.ndarray, ratio: float) -> tuple[int, Root | None]:
    """Settle a node, split it into pending ones, or make it a root. Also returns the operations spent."""
    edges, reach, n_terms = lane.edges, lane.reach, len(state)
    terms, widths, firsts = (
        np.empty(n_terms, np.int64),
        np.zeros(n_terms, np.int64),
        np.zeros(n_terms, np.int64),
    )
    n_listed = n_fixed = start = 0
    for wanted in (FIXED, FREE):
        n_fixed = n_listed
        for t in range(n_terms):
            if state[t] == wanted:
                terms[n_listed] = t
                n_listed += 1
                start += edges[t + 1] - edges[t] if wanted == FIXED else 0
    free, x = terms[n_fixed:n_listed], gather(lane.vectors, edges, terms[:n_listed])
    y, r = len(x) - 1, np.empty((len(x), len(x)))
    size = orthonormalize(x, 0, start, y + 1, ALIASED, r)
    spent = (start + 1) * x.size // 4 + 5000
    if size >= lane.largest:
        for t in free:
            state[t] = OUT
        report(lane, state, square(x, y), size)
        return spent, None

    # Only a term's span matters, so collinearity within it, or with the fixed terms, does no harm.
    rows, n_rows, first = np.empty(len(x), np.int64), 0, start
    for t in free:
        stop = first + edges[t + 1] - edges[t]
        firsts[t], widths[t] = n_rows, orthonormalize(x, first, stop, stop, ALIASED, r)
        for i in range(first, stop):
            rows[n_rows] = i
            n_rows += r[i, i] > 0
        first = stop
    rank = size + orthonormalize(x, start, y, y + 1, ALIASED, r)
    rss = square(x, y) + 1e-40  # zero times a closed size's reach is undefined
    spent += n_rows * x.size // 4
    own_ratio = 1.0
    for k in range(size, rank + 1):
        own_ratio = min(own_ratio, rss * reach[k])
    if own_ratio >= 1:
        return spent, None
    ratio, singular = max(ratio, own_ratio), False
    for t in free:
        dependent = widths[t] == 0
        for i in range(firsts[t], firsts[t] + widths[t]):
            dependent |= r[rows[i], rows[i]] < _DEPENDENT
        if dependent and state[t] == FREE:
            _split(lane, state, t, widths[t] > 0, ratio, rank)
            singular = True
    if singular:
        push(lane.pending, state, ratio, rank)
        return spent, None
    report(lane, state, rss, rank)
    if not n_rows:
        return spent, None
    rows[n_rows], r[y, y] = y, np.sqrt(rss)
    v, b, cross = _products(r, rows[: n_rows + 1])
    return spent, Root(state, ratio, rank, rss, free, firsts, widths, v, b, cross)


@helper
def _split(lane: Lane, state: np.ndarray, t: int, useful: bool, ratio: float, size: int) -> None:
    """Queue the node that fixes term `t`, and leave `state` as the node that drops it.

    A term that adds no rank is not `useful`, and is worth fixing only for the sake of one that needs it.
    """
    row = lane.pending.height[0]
    push(lane.pending, state, ratio, size)
    for other in range(len(state)):
        if other == t or lane.needs[t, other]:
            lane.pending.states[row, other] = FIXED
        if lane.needs[other, t] and state[other] != OUT:
            state[other], useful = OUT, True
    state[t], lane.pending.height[0] = OUT, row + useful


@routine
def _products(r: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """V, b and the cross-products, from `rows` of a triangular factor. The response is last."""
    n = len(rows) - 1
    lower, w = np.zeros((n + 1, n + 1)), np.zeros((n, n))
    for i in range(n + 1):
        for k in range(i + 1):
            lower[i, k] = r[rows[k], rows[i]]
    for i in range(n - 1, -1, -1):
        w[i, i] = 1.0
        for k in range(i + 1, n):
            weight = lower[k, i]
            for j in range(n):
                w[i, j] -= weight * w[k, j]
        shrink = 1 / lower[i, i]
        for j in range(n):
            w[i, j] *= shrink
    v, b, cross = np.empty((n, n)), np.empty(n), np.empty((n + 1, n + 1))
    for i in range(n + 1):
        for j in range(i + 1):
            cross[i, j] = cross[j, i] = dot(lower, i, lower, j, j + 1)
            if i < n:
                v[i, j] = v[j, i] = dot(w, i, w, j, n)
            elif j < n:
                b[j] = dot(w, j, lower, n, n)
    return v, b, cross
