"""The depth-first search below a root: drop terms for as long as a subset could still win.

Each step branches on one term. A child drops it, and the node itself goes on with it fixed.
"""

import numpy as np

from olserve_core.selection.exact.bounds import (
    PRUNED,
    Bounds,
    allocate_bounds,
    bound_branches,
    compute_overlaps,
)
from olserve_core.selection.exact.completion import MOST_ROOM, complete
from olserve_core.selection.exact.nodes import FIXED, OUT, Root, Task, free_rows, push, record
from olserve_core.selection.exact.stack import (
    Scratch,
    Stack,
    allocate_scratch,
    allocate_stack,
    drop_terms,
    fill_child,
    sort_terms,
)
from olserve_core.selection.kernels import inlined, kernel


@kernel
def search_below(task: Task, root: Root, budget: int) -> int:
    """Returns the operations spent.

    When that is about `budget`, or no more subsets can be recorded, the nodes on the stack become pending.
    """
    n_free = len(root.free)
    stack = allocate_stack(len(root.state), n_free, len(root.b))
    scratch = allocate_scratch(n_free, len(root.b))
    bounds = allocate_bounds(stack)
    _start(root, stack, bounds)
    has_margins = _has_margins(task.needs, root.free)
    depth = 0
    last = n_free
    spent = 0
    while True:
        child = depth + 1
        if bounds.highest[child] != PRUNED:
            drop_terms(stack, scratch, depth, 0 if has_margins else last, min(last + 1, n_free))
            if depth:
                record(task, stack.state[child], stack.rss[child], stack.size[child])
            work, is_open = _open_child(stack, scratch, bounds, task.inverse_limits, depth, last)
            spent += work
            depth += is_open
        while depth and _is_closed(stack, bounds, depth):
            depth -= 1
        if not depth:
            return spent
        if spent > budget or depth + 1 == len(stack.size) or not free_rows(task.found):
            for above in range(1, depth + 1):
                if not _is_closed(stack, bounds, above):
                    push(task.pending, stack.state[above], bounds.ratio[above], stack.size[above])
            return spent
        last = stack.n_open[depth] - 1
        fixed_size = stack.size[depth] - stack.edge[depth, last + 1]
        work = 0
        if bounds.highest[depth] - fixed_size <= MOST_ROOM and last > MOST_ROOM:
            work = complete(task, root, stack.state[depth], bounds.highest[depth], stack.rss[depth])
        if work:
            bounds.highest[depth] = bounds.highest[depth + 1] = PRUNED
        else:
            work = bound_branches(stack, bounds, task.inverse_limits, depth, last)
            _branch(stack, bounds, task.needs, depth, last, has_margins)
        spent += work


@inlined
def _start(root: Root, stack: Stack, bounds: Bounds) -> None:
    """Put the root at depth 0, with a child that drops nothing, and so is the root with its terms sorted."""
    for g, term in enumerate(root.free):
        stack.term[0, g] = term
        stack.edge[0, g] = root.firsts[term]
    stack.edge[0, len(root.free)] = len(root.b)
    stack.size[0] = root.size
    stack.rss[0] = root.rss
    for i in range(len(root.b)):
        stack.b[0, i] = root.b[i]
        for j in range(len(root.b)):
            stack.v[0, i, j] = root.v[i, j]
    for term in range(len(root.state)):
        stack.state[1, term] = root.state[term]
    bounds.lowest[1], bounds.highest[1] = 0, root.size
    bounds.ratio[1] = root.ratio


@inlined
def _has_margins(needs: np.ndarray, terms: np.ndarray) -> bool:
    """Whether any of the terms needs another of them."""
    found = False
    for term in terms:
        for other in terms:
            found |= needs[term, other]
    return found


@inlined
def _is_closed(stack: Stack, bounds: Bounds, depth: int) -> bool:
    return (stack.n_open[depth] == 0) | (bounds.highest[depth] == PRUNED)


@inlined
def _branch(
    stack: Stack, bounds: Bounds, needs: np.ndarray, depth: int, last: int, has_margins: bool
) -> None:
    """Drop the last term and those that need it from the child, and fix it and its margins in the node."""
    state = stack.state
    child = depth + 1
    term = stack.term[depth, last]
    stack.n_open[depth] = last
    if state[depth, term] == FIXED:  # as the margin of an earlier one
        bounds.highest[child] = PRUNED
        return
    for other in range(state.shape[1]):
        state[child, other] = state[depth, other]
    state[depth, term] = FIXED
    state[child, term] = OUT
    for g in range(last if has_margins else 0):
        other = stack.term[depth, g]
        if needs[term, other]:
            state[depth, other] = FIXED
        if needs[other, term]:
            state[child, other] = OUT


@inlined
def _open_child(
    stack: Stack, scratch: Scratch, bounds: Bounds, inverse_limits: np.ndarray, depth: int, last: int
) -> tuple[int, bool]:
    """Finish the child, unless its cheapest drop rules out every size. Returns the work, and if it did."""
    child = depth + 1
    least_rss = stack.rss[child] + sort_terms(stack, scratch, depth, last)
    low = bounds.lowest[child]
    high = min(bounds.highest[child], stack.size[child] - 1)
    while low <= high and least_rss * inverse_limits[low] >= 1:
        low += 1
    n_columns = stack.edge[depth, last]
    if low > high:
        return 20 * n_columns, False
    bounds.lowest[child], bounds.highest[child] = low, high
    fill_child(stack, scratch, depth)
    compute_overlaps(stack, bounds, child, scratch.row)
    n_dropped = stack.size[depth] - stack.size[child]
    return n_columns * (20 + n_columns * (2 + n_dropped) // 2), True
