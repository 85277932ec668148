"""Finishes a node that has room for only a few more columns, by trying them all.

Dropping the rest one at a time would visit many nodes, because bounds are weakest there. Adding a pair
of columns costs a few operations, which vectorise.
"""

import numpy as np

from olserve_core.selection.kernels import helper, routine
from olserve_core.selection.nodes import FIXED, FREE, OUT, Lane, Root, report, vacancies

MOST_ROOM = 3
_MOST_COLUMNS = 100
_MOST_FIXED = 30
_ROUNDING = 1e-9
"""The share of the response's sum of squares by which an RSS found by subtraction may be too high."""


@routine
def complete(lane: Lane, root: Root, state: np.ndarray, highest: int, least_rss: float) -> int:
    """Try a node's subsets of up to `highest` columns. Returns the operations spent, or 0 if it declines."""
    n_fixed = 0
    for t in root.free:
        n_fixed += root.widths[t] if state[t] == FIXED else 0
    size = root.size - len(root.b) + n_fixed
    room, columns, owner = (
        highest - size,
        np.empty(len(root.cross), np.uint64),
        np.empty(len(root.cross), np.int64),
    )
    columns[0], n = len(root.b), 1  # the response, then the free columns that fit, then the fixed ones
    for wanted in (FREE, FIXED):
        for t in root.free:
            if state[t] == wanted and (wanted == FIXED or root.widths[t] <= room):
                for i in range(root.widths[t]):
                    columns[n], owner[n] = root.firsts[t] + i, t
                    n += 1
    if n > _MOST_COLUMNS or n_fixed > _MOST_FIXED:
        return 0
    a = np.empty((MOST_ROOM, n, n))  # a lower triangle for each number of columns picked
    for i in range(n):
        row = columns[i]
        for j in range(i + 1):
            a[0, i, j] = root.cross[row, columns[j]]
    a[0, 0, 0] -= _ROUNDING * root.cross[-1, -1]
    spent = 1 + n * n * (n_fixed + 2) // 2
    for _ in range(n_fixed):
        n -= 1
        _eliminate(a, 0, 0, n)

    limits, height = np.empty(MOST_ROOM + 2), lane.found.height[0]
    for k in range(len(limits)):
        limits[k] = (
            1 / lane.reach[size + k] if k <= room and least_rss * lane.reach[size + k] < 1 else -np.inf
        )
    picks, picked, c, d = (
        np.empty(MOST_ROOM, np.int64),
        np.empty(MOST_ROOM, np.int64),
        np.empty(n),
        np.empty(n),
    )
    depth, picks[0] = 0, n
    while True:
        if a[depth, 0, 0] < limits[depth]:
            _offer(lane, root.widths, state, picked[:depth], a[depth, 0, 0], size)
        end = picks[depth] if room - depth <= 2 else 0  # the last two picks need no elimination
        for i in range(end):
            c[i], d[i] = a[depth, i, 0], a[depth, i, i]
        for i in range(1, end):
            inverse, picked[depth] = 1 / d[i], owner[i]
            slope, hits = c[i] * inverse, 0
            rss = c[0] - slope * c[i]
            if rss < limits[depth + 1]:
                _offer(lane, root.widths, state, picked[: depth + 1], rss, size)
            excess = rss - limits[depth + 2]
            for j in range(i - 1 if excess < np.inf else 0):
                r = a[depth, i, j + 1]
                hits += (c[j + 1] - slope * r) ** 2 > excess * (d[j + 1] - r * r * inverse)
            for j in range(1, i if hits else 0):
                r, picked[depth + 1] = a[depth, i, j], owner[j]
                gain = (c[j] - slope * r) ** 2 / (d[j] - r * r * inverse)
                if gain > excess:
                    _offer(lane, root.widths, state, picked[: depth + 2], rss - gain, size)
        spent += end * end
        if not vacancies(lane.found):  # too many to hold: leave the node to the branching, which can pause
            lane.found.height[0] = height
            return 0
        depth -= room - depth <= 2
        while depth >= 0 and picks[depth] == 1:
            depth -= 1
        if depth < 0:
            return spent
        picks[depth] -= 1
        picks[depth + 1], picked[depth] = picks[depth], owner[picks[depth]]
        _eliminate(a, depth, depth + 1, picks[depth])
        depth += 1


@helper
def _eliminate(a: np.ndarray, source: int, target: int, pivot: int) -> None:
    """Take column `pivot` out of the earlier columns of the lower triangle `a[source]`."""
    for i in range(pivot):
        weight = a[source, pivot, i] / a[source, pivot, pivot]
        for j in range(i + 1):
            a[target, i, j] = a[source, i, j] - weight * a[source, pivot, j]


@routine
def _offer(
    lane: Lane, widths: np.ndarray, state: np.ndarray, picked: np.ndarray, rss: float, size: int
) -> None:
    """Report the fixed terms plus a column of each `picked` one, if those are whole terms with margins."""
    subset = np.empty(len(state), np.int8)
    for t in range(len(state)):
        taken = 0
        for owner in picked:
            taken += owner == t
        if 0 < taken < widths[t]:
            return
        subset[t] = FIXED if taken or state[t] == FIXED else OUT
    for owner in picked:
        for t in range(len(state)):
            if lane.needs[owner, t] and subset[t] == OUT:
                return
    if vacancies(lane.found):
        report(lane, subset, rss, size + len(picked))
