"""The stack of a depth-first search, and how a level is made from the one above it.

V is the free columns' block of the inverse cross-product matrix, and b their coefficients. Dropping a term
G costs b_G' V_GG^-1 b_G, and updates V and b by one rank for each of its columns.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.kernels import helper, routine
from olserve_core.selection.nodes import FREE, OUT

_STACK_BYTES = 1 << 26


class Levels(NamedTuple):
    """Each array has an entry for each level, which is a node with `count` terms still to branch on."""

    state: np.ndarray
    size: np.ndarray
    rss: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    term: np.ndarray  # the last is branched on first
    cost: np.ndarray
    edge: np.ndarray  # the gth term has the columns edge[g] to edge[g + 1]
    v: np.ndarray
    b: np.ndarray
    u: np.ndarray  # V_GG^-1 b_G for each term


class Scratch(NamedTuple):
    """A child's b and u in its parent's column order. Its V is the parent's less panel' panel."""

    panel: np.ndarray
    b: np.ndarray
    u: np.ndarray
    order: np.ndarray
    source: np.ndarray
    block: np.ndarray
    row: np.ndarray


@routine
def allocate(n_terms: int, n_free: int, p: int) -> tuple[Levels, Scratch]:
    depth = min(n_free + 2, max(4, _STACK_BYTES // (16 * p * p)))
    levels = Levels(
        state=np.empty((depth, n_terms), np.int8),
        size=np.empty(depth, np.int64),
        rss=np.empty(depth),
        count=np.empty(depth, np.int64),
        term=np.empty((depth, n_free), np.int64),
        cost=np.empty((depth, n_free)),
        edge=np.empty((depth, n_free + 1), np.int64),
        v=np.empty((depth, p, p)),
        b=np.empty((depth, p)),
        u=np.empty((depth, p)),
    )
    order, source = np.empty(n_free, np.int64), np.empty(p, np.uint64)
    return levels, Scratch(
        np.empty((p, p)), np.empty(p), np.empty(p), order, source, np.empty((p + 1, p)), np.empty(p)
    )


@helper
def eliminate(levels: Levels, scratch: Scratch, level: int, first: int, stop: int) -> None:
    """Give the child its size, RSS, b and panel: drop those of terms `first` to `stop` that it has out."""
    panel, b, edge = scratch.panel, scratch.b, levels.edge
    span, gone, rss = edge[level, stop], 0, levels.rss[level]
    for j in range(span):
        b[j] = levels.b[level, j]
    for g in range(first, stop):
        if levels.state[level + 1, levels.term[level, g]] != OUT:
            continue
        for i in range(edge[level, g], edge[level, g + 1]):
            for j in range(span):
                panel[gone, j] = levels.v[level, i, j]
            for k in range(gone):
                weight = panel[k, i]
                for j in range(span):
                    panel[gone, j] -= weight * panel[k, j]
            shrink = 1 / np.sqrt(panel[gone, i])
            effect = b[i] * shrink
            for j in range(span):
                panel[gone, j] *= shrink
                b[j] -= effect * panel[gone, j]
            rss += effect * effect
            gone += 1
    levels.size[level + 1], levels.rss[level + 1] = levels.size[level] - gone, rss


@helper
def sort_terms(levels: Levels, scratch: Scratch, level: int, stop: int) -> float:
    """Price and `order` the terms before `stop` that stay free in the child. Returns the least cost.

    The dearest terms go last, to be branched on first. Wide ones count for more: the bound is weakest on
    them, and settling one takes many columns out of V.
    """
    panel, b, u, order, cost = scratch.panel, scratch.b, scratch.u, scratch.order, levels.cost
    keys, child, kept, least = scratch.row, level + 1, 0, np.inf
    gone = levels.size[level] - levels.size[child]
    for g in range(stop):
        if levels.state[child, levels.term[level, g]] != FREE:
            continue
        first = levels.edge[level, g]
        width = levels.edge[level, g + 1] - first
        if width == 1:
            variance = levels.v[level, first, first]
            for k in range(gone):
                variance -= panel[k, first] * panel[k, first]
            u[first] = b[first] / variance
            own = u[first] * b[first]
        else:
            for i in range(width):
                scratch.block[width, i] = b[first + i]
                for j in range(i + 1):
                    entry = levels.v[level, first + i, first + j]
                    for k in range(gone):
                        entry -= panel[k, first + i] * panel[k, first + j]
                    scratch.block[i, j] = entry
            own = _solve_block(scratch.block, width, u, first)
        own += 1e-100  # the bound divides by it
        h, key = kept, own * width * width * width
        while h and keys[h - 1] > key:
            keys[h], cost[child, h], order[h] = keys[h - 1], cost[child, h - 1], order[h - 1]
            h -= 1
        keys[h], cost[child, h], order[h] = key, own, g
        kept, least = kept + 1, min(least, own)
    levels.count[child] = kept
    return least


@helper
def fill_child(levels: Levels, scratch: Scratch, level: int) -> None:
    """Write out the child's terms, V, b and u in their new order."""
    v, source, row, child, span = levels.v, scratch.source, scratch.row, level + 1, 0
    levels.edge[child, 0] = 0
    for h in range(levels.count[child]):
        g = scratch.order[h]
        for i in range(levels.edge[level, g], levels.edge[level, g + 1]):
            source[span], levels.b[child, span], levels.u[child, span] = i, scratch.b[i], scratch.u[i]
            span += 1
        levels.term[child, h], levels.edge[child, h + 1] = levels.term[level, g], span
    for i in range(span):
        old = source[i]
        for j in range(span):
            v[child, i, j] = v[level, old, source[j]]
    for k in range(levels.size[level] - levels.size[child]):
        for j in range(span):
            row[j] = scratch.panel[k, source[j]]
        for i in range(span):
            weight = row[i]
            for j in range(span):
                v[child, i, j] -= weight * row[j]


@helper
def _solve_block(block: np.ndarray, width: int, u: np.ndarray, at: int) -> float:
    """Solve the lower triangle of `block` against its row `width`, into `u[at:]`. Returns b' V^-1 b."""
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
            total -= block[i, j] * u[at + i]
        u[at + j] = total / block[j, j]
    return cost
