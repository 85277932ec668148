"""Finishes a node that has room for only a few more columns, by trying them all.

Dropping the rest one at a time would visit many nodes, because bounds are weakest there. Adding a pair
of columns costs a few operations, which vectorise.
"""

import numpy as np

from olserve_core.selection.nodes import FIXED, FREE, OUT, Nodes, push, vacancies
from olserve_core.selection.subspace import kernel

MOST_ROOM = 3
_MOST_COLUMNS = 100
_MOST_FIXED = 30
_ROUNDING = 1e-9
"""The share of the response's sum of squares by which an RSS found by subtraction may be too high."""


@kernel
def _eliminate(a: np.ndarray, source: int, target: int, pivot: int) -> None:
    """Take column `pivot` out of the earlier columns of the lower triangle `a[source]`."""
    for i in range(pivot):
        weight = a[source, pivot, i] / a[source, pivot, pivot]
        for j in range(i + 1):
            a[target, i, j] = a[source, i, j] - weight * a[source, pivot, j]


@kernel
def _offer(
    owners: np.ndarray,
    widths: np.ndarray,
    node: np.ndarray,
    needs: np.ndarray,
    ratio: float,
    size: int,
    found: Nodes,
) -> None:
    """Report the fixed terms plus columns of these `owners`, if they make whole terms with their margins."""
    state = node.copy()
    for t in range(len(state)):
        taken = 0
        for owner in owners:
            taken += owner == t
        if taken and taken < widths[t]:
            return
        if state[t] == FREE and not taken:
            state[t] = OUT
    for owner in owners:
        for t in range(len(state)):
            if needs[owner, t] and state[t] == OUT:
                return
    if vacancies(found):
        push(found, state, ratio, size + len(owners))


@kernel
def complete(
    cross: np.ndarray,
    firsts: np.ndarray,
    widths: np.ndarray,
    state: np.ndarray,
    size: int,
    highest: int,
    least_rss: float,
    needs: np.ndarray,
    reach: np.ndarray,
    found: Nodes,
) -> int:
    """Try the node's subsets of up to `highest` columns. Returns the operations spent, or 0 if it declines.

    Term t has `widths[t]` columns of `cross`, from `firsts[t]`, and the response is last. `size` columns,
    which are not in `cross`, are already taken out of it.
    """
    columns, owner = np.empty(len(cross), np.uint64), np.empty(len(cross), np.int64)
    columns[0], n, n_fixed = len(cross) - 1, 1, 0
    for t in range(len(state)):
        n_fixed += widths[t] if state[t] == FIXED else 0
    size += n_fixed
    room = highest - size
    for wanted in (FREE, FIXED):
        for t in range(len(state)):
            if state[t] == wanted and (wanted == FIXED or widths[t] <= room):
                for i in range(widths[t]):
                    columns[n], owner[n] = firsts[t] + i, t
                    n += 1
    if n > _MOST_COLUMNS or n_fixed > _MOST_FIXED:
        return 0
    a = np.empty((MOST_ROOM, n, n))
    for i in range(n):
        row = columns[i]
        for j in range(i + 1):
            a[0, i, j] = cross[row, columns[j]]
    spent = n * n * (n_fixed + 2) // 2
    for _ in range(n_fixed):
        n -= 1
        _eliminate(a, np.int64(0), np.int64(0), n)

    height, slack = found.height[0], _ROUNDING * cross[-1, -1]
    picks, owners = np.empty(MOST_ROOM, np.int64), np.empty(MOST_ROOM, np.int64)
    c, d = np.empty(n), np.empty(n)
    depth, picks[0] = 0, n
    while True:
        rss, end = a[depth, 0, 0] - slack, picks[depth]
        ratio = max(rss, least_rss) * reach[size + depth]
        if ratio < 1:
            _offer(owners[:depth], widths, state, needs, ratio, size, found)
        if 0 < room - depth <= 2:
            for i in range(end):
                c[i], d[i] = a[depth, i, 0], a[depth, i, i]
            pair_reach = reach[size + depth + 2] if room - depth == 2 else np.inf
            pair_limit = 1 / pair_reach
            for i in range(1, end):
                inverse = 1 / d[i]
                slope, owners[depth] = c[i] * inverse, owner[i]
                rest = rss - slope * c[i]
                ratio = max(rest, least_rss) * reach[size + depth + 1]
                if ratio < 1:
                    _offer(owners[: depth + 1], widths, state, needs, ratio, size, found)
                short, hits = rest - pair_limit, 0
                for j in range(i - 1):
                    r = a[depth, i, j + 1]
                    hits += (c[j + 1] - slope * r) ** 2 > short * (d[j + 1] - r * r * inverse)
                for j in range(1, i if hits else 0):
                    r, owners[depth + 1] = a[depth, i, j], owner[j]
                    gain = (c[j] - slope * r) ** 2 / (d[j] - r * r * inverse)
                    ratio = max(rest - gain, least_rss) * pair_reach
                    if ratio < 1:
                        _offer(owners[: depth + 2], widths, state, needs, ratio, size, found)
            spent += end * end
        if not vacancies(found):  # too many to hold: leave the node to the branching, which can pause
            found.height[0] = height
            return 0
        if room - depth <= 2:
            depth -= 1
        while depth >= 0 and picks[depth] == 1:
            depth -= 1
        if depth < 0:
            return spent + 1
        picks[depth] -= 1
        picks[depth + 1], owners[depth] = picks[depth], owner[picks[depth]]
        _eliminate(a, depth, depth + 1, picks[depth])
        depth += 1
