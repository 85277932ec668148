"""Works through the open nodes of the exact search.

A node is set up afresh from the accurate vectors, so rounding does not build up. If its free terms are
dependent, or nearly so, it has no trustworthy inverse: it is bounded by its own RSS and split instead.
"""

import numpy as np

from olserve_core.selection.exact.branching import search_below
from olserve_core.selection.exact.nodes import FIXED, FREE, OUT, Root, Task, free_rows, push, record
from olserve_core.selection.kernels import kernel, routine
from olserve_core.selection.subspace import dot, gather, orthonormalize, square

_DEPENDENT = 1e-3
"""A free column with less of its length outside the others would cost the inverse over six digits."""

_SEARCH_PER_SETUP = 20
"""A search below a root is short, so that effort goes where the bound is weakest, but repays its set-up."""


def explore(task: Task, states: np.ndarray, ratios: np.ndarray, budget: int) -> int:
    """Expand nodes in order until about `budget` operations are spent, and return how many were done."""
    spent = 0
    for done, (state, ratio) in enumerate(zip(states, ratios)):
        if spent > budget or free_rows(task.pending) < len(state) + 3 or free_rows(task.found) < 2:
            return done
        setup, root = _expand(task, state.copy(), ratio)
        spent += setup
        if root is not None:
            spent += search_below(task, root, min(budget, max(_SEARCH_PER_SETUP * setup, budget // 8)))
    return len(states)


@kernel
def _expand(task: Task, state: np.ndarray, ratio: float) -> tuple[int, Root | None]:
    """Settle a node, split it into pending ones, or make it a root. Also returns the operations spent.

    x has a row for each fixed column, each free one, and the response. r is their triangular factor.
    """
    edges = task.edges
    terms, n_fixed = _fixed_then_free(state)
    free = terms[n_fixed:]
    first_free = 0
    for term in terms[:n_fixed]:
        first_free += edges[term + 1] - edges[term]
    x = gather(task.vectors, edges, terms)
    r = np.empty((len(x), len(x)))
    response = len(x) - 1
    fixed_size = orthonormalize(x, 0, first_free, len(x), task.tolerance, r)
    spent = (first_free + 1) * x.size // 4 + 5000
    if fixed_size >= task.largest:
        for term in free:
            state[term] = OUT
        record(task, state, square(x, response), fixed_size)
        return spent, None

    # Only a term's span matters, so collinearity within it, or with the fixed terms, does no harm.
    firsts = np.zeros(len(state), np.int64)
    widths = np.zeros(len(state), np.int64)
    rows = np.empty(len(x), np.int64)  # those of x that remain
    n_rows = 0
    first = first_free
    for term in free:
        stop = first + edges[term + 1] - edges[term]
        firsts[term] = n_rows
        widths[term] = orthonormalize(x, first, stop, stop, task.tolerance, r)
        for i in range(first, stop):
            rows[n_rows] = i
            n_rows += r[i, i] > 0
        first = stop
    size = fixed_size + orthonormalize(x, first_free, response, len(x), task.tolerance, r)
    rss = square(x, response) + 1e-40  # zero times an infinite inverse limit is undefined
    spent += n_rows * x.size // 4
    own_ratio = 1.0
    for subset_size in range(fixed_size, size + 1):
        own_ratio = min(own_ratio, rss * task.inverse_limits[subset_size])
    if own_ratio >= 1:
        return spent, None
    ratio = max(ratio, own_ratio)

    was_split = False
    for term in free:
        is_dependent = widths[term] == 0
        for i in range(firsts[term], firsts[term] + widths[term]):
            is_dependent |= r[rows[i], rows[i]] < _DEPENDENT
        if is_dependent and state[term] == FREE:
            _split(task, state, term, bool(widths[term]), ratio, size)
            was_split = True
    if was_split:
        push(task.pending, state, ratio, size)
        return spent, None
    record(task, state, rss, size)
    if not n_rows:
        return spent, None
    rows[n_rows] = response
    r[response, response] = np.sqrt(rss)
    v, b, cross = _products(r, rows[: n_rows + 1])
    return spent, Root(state, ratio, size, rss, free, firsts, widths, v, b, cross)


@routine
def _fixed_then_free(state: np.ndarray) -> tuple[np.ndarray, int]:
    """The numbers of a node's terms, and how many of them are fixed."""
    terms = np.empty(len(state), np.int64)
    n_listed = n_fixed = 0
    for wanted in (FIXED, FREE):
        n_fixed = n_listed
        for term in range(len(state)):
            if state[term] == wanted:
                terms[n_listed] = term
                n_listed += 1
    return terms[:n_listed], n_fixed


@routine
def _split(task: Task, state: np.ndarray, term: int, adds_rank: bool, ratio: float, size: int) -> None:
    """Queue the node that fixes a term, and leave `state` as the node that drops it.

    A term that adds no rank is worth fixing only for the sake of one that needs it.
    """
    with_term = state.copy()
    is_needed = False
    for other in range(len(state)):
        if other == term or task.needs[term, other]:
            with_term[other] = FIXED
        if task.needs[other, term] and state[other] != OUT:
            state[other] = OUT
            is_needed = True
    state[term] = OUT
    if adds_rank or is_needed:
        push(task.pending, with_term, ratio, size)


@routine
def _products(r: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A root's V, b and cross-products, from `rows` of a triangular factor. The response is last."""
    n = len(rows) - 1
    lower = np.zeros((n + 1, n + 1))
    for i in range(n + 1):
        for k in range(i + 1):
            lower[i, k] = r[rows[k], rows[i]]
    inverse = np.zeros((n, n))
    for i in range(n - 1, -1, -1):
        inverse[i, i] = 1.0
        for k in range(i + 1, n):
            weight = lower[k, i]
            for j in range(n):
                inverse[i, j] -= weight * inverse[k, j]
        shrink = 1 / lower[i, i]
        for j in range(n):
            inverse[i, j] *= shrink
    v = np.empty((n, n))
    b = np.empty(n)
    for i in range(n):
        b[i] = dot(inverse, i, lower, n, n)
        for j in range(i + 1):
            v[i, j] = v[j, i] = dot(inverse, i, inverse, j, n)
    cross = np.empty((n + 1, n + 1))
    for i in range(n + 1):
        for j in range(i + 1):
            cross[i, j] = cross[j, i] = dot(lower, i, lower, j, j + 1)
    return v, b, cross
