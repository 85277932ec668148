"""Works through open nodes of the exact search, each a state (out, free or fixed) for every term.

A node is set up afresh from the accurate vectors, so rounding does not build up. If its free terms are
dependent, or nearly so, it has no trustworthy inverse: it is bounded by its own RSS and split instead.
"""

import numpy as np

from olserve_core.selection.branching import dive
from olserve_core.selection.nodes import FIXED, FREE, OUT, Nodes, push, vacancies
from olserve_core.selection.subspace import ALIASED, dot, gather, kernel, orthonormalize, square

_DEPENDENT = 1e-3
"""A free column with less of its length outside the others would cost the inverse over six digits."""

_DIVE_PER_SETUP = 20
"""Dives are short, so that effort goes where the bound is weakest, but long enough to repay the set-up."""


@kernel
def _products(r: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """V over b, and the cross-products, from `rows` of a triangular factor. The response is last."""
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
    inverse, cross = np.empty((n + 1, n)), np.empty((n + 1, n + 1))
    for i in range(n + 1):
        for j in range(i + 1):
            cross[i, j] = cross[j, i] = dot(lower, i, lower, j, j + 1)
            if i < n:
                inverse[i, j] = inverse[j, i] = dot(w, i, w, j, n)
            elif j < n:
                inverse[n, j] = dot(w, j, lower, n, n)
    return inverse, cross


@kernel
def _split(
    state: np.ndarray, t: int, useful: bool, ratio: float, size: int, needs: np.ndarray, pending: Nodes
) -> None:
    """Queue the node that fixes term `t`, and leave `state` as the node that drops it."""
    fixing = state.copy()
    for other in range(len(state)):
        if other == t or needs[t, other]:
            fixing[other] = FIXED
        if needs[other, t] and state[other] != OUT:
            state[other], useful = OUT, True
    state[t] = OUT
    if useful:
        push(pending, fixing, ratio, size)


@kernel
def _expand(
    vectors: np.ndarray,
    edges: np.ndarray,
    needs: np.ndarray,
    reach: np.ndarray,
    state: np.ndarray,
    ratio: float,
    budget: int,
    found: Nodes,
    pending: Nodes,
) -> int:
    """Settle one node, or replace it by smaller ones in `pending`. Returns the operations spent."""
    terms, widths = np.empty(len(state), np.int64), np.zeros(len(state), np.int64)
    n_terms = n_fixed = start = 0
    for wanted in (FIXED, FREE):
        n_fixed = n_terms
        for t in range(len(state)):
            if state[t] == wanted:
                terms[n_terms] = t
                n_terms += 1
                start += edges[t + 1] - edges[t] if wanted == FIXED else 0
    largest = len(reach) - 1
    while largest and reach[largest] == np.inf:
        largest -= 1
    x = gather(vectors, edges, terms[:n_terms])
    r = np.empty((len(x), len(x)))
    size = orthonormalize(x, np.int64(0), start, len(x), ALIASED, r)
    spent = (start + 1) * x.size // 4 + 1000
    if size >= largest:
        if square(x, len(x) - 1) * reach[size] < 1:
            for t in terms[n_fixed:n_terms]:
                state[t] = OUT
            push(found, state, square(x, len(x) - 1) * reach[size], size)
        return spent

    # Only a term's span matters, so collinearity within it, or with the fixed terms, does no harm.
    free, rows = terms[n_fixed:n_terms], np.empty(len(x), np.int64)
    n_rows, first = 0, start
    for t in free:
        stop = first + edges[t + 1] - edges[t]
        widths[t] = orthonormalize(x, first, stop, stop, ALIASED, r)
        for i in range(first, stop):
            rows[n_rows] = i
            n_rows += r[i, i] > 0
        first = stop
    rank = size + orthonormalize(x, start, len(x) - 1, len(x), ALIASED, r)
    rss = square(x, len(x) - 1) + 1e-40  # zero times a closed size's reach is undefined
    spent += n_rows * x.size // 4
    own_ratio = 1.0
    for k in range(size, min(rank, largest) + 1):
        own_ratio = min(own_ratio, rss * reach[k])
    if own_ratio >= 1:
        return spent
    ratio = max(ratio, own_ratio)

    singular, first = False, 0
    for t in free:
        dependent = widths[t] == 0
        for i in rows[first : first + widths[t]]:
            dependent |= r[i, i] < _DEPENDENT
        first += widths[t]
        if dependent and state[t] == FREE:
            _split(state, t, widths[t] > 0, ratio, rank, needs, pending)
            singular = True
    if singular:
        push(pending, state, ratio, rank)
        return spent
    if rss * reach[rank] < 1:
        push(found, state, rss * reach[rank], rank)
    if not n_rows:
        return spent
    budget = min(budget, max(_DIVE_PER_SETUP * spent, budget // 8))
    rows[n_rows], r[-1, -1] = len(x) - 1, np.sqrt(rss)
    inverse, cross = _products(r, rows[: n_rows + 1])
    return spent + dive(
        inverse, cross, free, widths, state, rss, rank, ratio, needs, reach, budget, found, pending
    )


@kernel
def explore(
    vectors: np.ndarray,
    edges: np.ndarray,
    needs: np.ndarray,
    reach: np.ndarray,
    states: np.ndarray,
    ratios: np.ndarray,
    budget: int,
    found: Nodes,
    pending: Nodes,
) -> int:
    """Expand `states` in order until about `budget` operations are spent, and return how many were done."""
    spent = 0
    for done in range(len(states)):
        if spent > budget or vacancies(pending) < len(edges) + 2 or vacancies(found) < 2:
            return done
        spent += _expand(
            vectors, edges, needs, reach, states[done].copy(), ratios[done], budget, found, pending
        )
    return len(states)
