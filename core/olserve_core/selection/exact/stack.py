"""The stack of a depth-first search, and how a child is made from its parent.

V is the free columns' block of the inverse cross-product matrix, and b their coefficients. Dropping a term
G adds its cost, b_G' V_GG^-1 b_G, to the RSS, and updates V and b by one rank for each of its columns.
g and h count a node's terms, and i and j its columns.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.exact.nodes import FREE, OUT
from olserve_core.selection.kernels import inlined, routine

_STACK_BYTES = 1 << 26


class Stack(NamedTuple):
    """The nodes from a root down to the present one. Each array's first axis is the depth."""

    state: np.ndarray  # (depths, terms)
    size: np.ndarray  # (depths,) of the fit with all the node's terms
    rss: np.ndarray  # (depths,) likewise
    n_open: np.ndarray  # (depths,) how many terms are still to branch on
    term: np.ndarray  # (depths, free terms) their numbers; the last is branched on first
    cost: np.ndarray  # (depths, free terms)
    edge: np.ndarray  # (depths, free terms + 1) the gth term has the columns edge[g] to edge[g + 1]
    v: np.ndarray  # (depths, p, p)
    b: np.ndarray  # (depths, p)
    u: np.ndarray  # (depths, p) V_GG^-1 b_G for each term


class Scratch(NamedTuple):
    """A child in the making, with its columns still in its parent's order."""

    panel: np.ndarray  # (p, p) a row for each dropped column; the child's V is the parent's less panel' panel
    b: np.ndarray  # (p,)
    u: np.ndarray  # (p,)
    order: np.ndarray  # (free terms,) each of the child's terms' place in the parent
    source: np.ndarray  # (p,) the same for its columns
    block: np.ndarray  # (p + 1, p) one term's V_GG, over its b_G
    row: np.ndarray  # (p,) for any passing use


@routine
def allocate_stack(n_terms: int, n_free: int, p: int) -> Stack:
    n_depths = min(n_free + 2, max(4, _STACK_BYTES // (16 * p * p)))
    return Stack(
        state=np.empty((n_depths, n_terms), np.int8),
        size=np.empty(n_depths, np.int64),
        rss=np.empty(n_depths),
        n_open=np.empty(n_depths, np.int64),
        term=np.empty((n_depths, n_free), np.int64),
        cost=np.empty((n_depths, n_free)),
        edge=np.empty((n_depths, n_free + 1), np.int64),
        v=np.empty((n_depths, p, p)),
        b=np.empty((n_depths, p)),
        u=np.empty((n_depths, p)),
    )


@routine
def allocate_scratch(n_free: int, p: int) -> Scratch:
    return Scratch(
        panel=np.empty((p, p)),
        b=np.empty(p),
        u=np.empty(p),
        order=np.empty(n_free, np.int64),
        source=np.empty(p, np.uint64),
        block=np.empty((p + 1, p)),
        row=np.empty(p),
    )


@inlined
def drop_terms(stack: Stack, scratch: Scratch, depth: int, first: int, stop: int) -> None:
    """Give the child its size, RSS, b and panel: drop those of terms `first` to `stop` that it has out."""
    panel, b = scratch.panel, scratch.b
    n_columns = stack.edge[depth, stop]
    rss = stack.rss[depth]
    n_dropped = 0
    for j in range(n_columns):
        b[j] = stack.b[depth, j]
    for g in range(first, stop):
        if stack.state[depth + 1, stack.term[depth, g]] != OUT:
            continue
        for i in range(stack.edge[depth, g], stack.edge[depth, g + 1]):
            for j in range(n_columns):
                panel[n_dropped, j] = stack.v[depth, i, j]
            for k in range(n_dropped):
                weight = panel[k, i]
                for j in range(n_columns):
                    panel[n_dropped, j] -= weight * panel[k, j]
            shrink = 1 / np.sqrt(panel[n_dropped, i])
            effect = b[i] * shrink
            for j in range(n_columns):
                panel[n_dropped, j] *= shrink
                b[j] -= effect * panel[n_dropped, j]
            rss += effect * effect
            n_dropped += 1
    stack.size[depth + 1] = stack.size[depth] - n_dropped
    stack.rss[depth + 1] = rss


@inlined
def sort_terms(stack: Stack, scratch: Scratch, depth: int, stop: int) -> float:
    """Cost and `order` the terms before `stop` that stay free in the child. Returns the least cost.

    The costliest terms go last, to be branched on first. Wide ones count for more: the bound is weakest on
    them, and settling one takes many columns out of V.
    """
    keys = scratch.row
    child = depth + 1
    n_sorted = 0
    least = np.inf
    for g in range(stop):
        if stack.state[child, stack.term[depth, g]] != FREE:
            continue
        first = stack.edge[depth, g]
        width = stack.edge[depth, g + 1] - first
        cost = _cost_in_child(stack, scratch, depth, first, width) + 1e-100  # the bound divides by it
        key = cost * width * width * width
        h = n_sorted
        while h and keys[h - 1] > key:
            keys[h] = keys[h - 1]
            stack.cost[child, h] = stack.cost[child, h - 1]
            scratch.order[h] = scratch.order[h - 1]
            h -= 1
        keys[h] = key
        stack.cost[child, h] = cost
        scratch.order[h] = g
        n_sorted += 1
        least = min(least, cost)
    stack.n_open[child] = n_sorted
    return least


@inlined
def fill_child(stack: Stack, scratch: Scratch, depth: int) -> None:
    """Write out the child's terms, V, b and u in their new order."""
    source, row = scratch.source, scratch.row
    v = stack.v
    child = depth + 1
    n_columns = 0
    stack.edge[child, 0] = 0
    for h in range(stack.n_open[child]):
        g = scratch.order[h]
        for i in range(stack.edge[depth, g], stack.edge[depth, g + 1]):
            source[n_columns] = i
            stack.b[child, n_columns] = scratch.b[i]
            stack.u[child, n_columns] = scratch.u[i]
            n_columns += 1
        stack.term[child, h] = stack.term[depth, g]
        stack.edge[child, h + 1] = n_columns
    for i in range(n_columns):
        old = source[i]
        for j in range(n_columns):
            v[child, i, j] = v[depth, old, source[j]]
    for k in range(stack.size[depth] - stack.size[child]):
        for j in range(n_columns):
            row[j] = scratch.panel[k, source[j]]
        for i in range(n_columns):
            weight = row[i]
            for j in range(n_columns):
                v[child, i, j] -= weight * row[j]


@inlined
def _cost_in_child(stack: Stack, scratch: Scratch, depth: int, first: int, width: int) -> float:
    """The cost of the term with these columns. Its u goes to the scratch."""
    panel, b, u, block = scratch.panel, scratch.b, scratch.u, scratch.block
    n_dropped = stack.size[depth] - stack.size[depth + 1]
    if width == 1:
        variance = stack.v[depth, first, first]
        for k in range(n_dropped):
            variance -= panel[k, first] * panel[k, first]
        u[first] = b[first] / variance
        return u[first] * b[first]
    for i in range(width):
        block[width, i] = b[first + i]
        for j in range(i + 1):
            entry = stack.v[depth, first + i, first + j]
            for k in range(n_dropped):
                entry -= panel[k, first + i] * panel[k, first + j]
            block[i, j] = entry
    return _solve_block(block, width, u, first)


@inlined
def _solve_block(block: np.ndarray, width: int, u: np.ndarray, first: int) -> float:
    """Solve V_GG u = b_G by Cholesky, into `u[first:]`. Returns b_G' u."""
    for j in range(width):
        for i in range(j, width + 1):
            total = block[i, j]
            for k in range(j):
                total -= block[i, k] * block[j, k]
            block[i, j] = np.sqrt(total) if i == j else total / block[j, j]
    cost = 0.0
    for j in range(width - 1, -1, -1):
        total = block[width, j]
        cost += total * total
        for i in range(j + 1, width):
            total -= block[i, j] * u[first + i]
        u[first + j] = total / block[j, j]
    return cost
