"""Finishes a node that has room for only a few more columns, by trying them all.

Dropping the rest one at a time would visit many nodes, because bounds are weakest there. Adding a pair
of columns costs a few operations, which vectorise.
"""

import numpy as np

from olserve_core.selection.exact.nodes import FIXED, FREE, OUT, Root, Task, free_rows, record
from olserve_core.selection.kernels import inlined, routine

MOST_ROOM = 3
_MOST_COLUMNS = 100
_MOST_FIXED = 30
_ROUNDING = 1e-9
"""The share of the response's sum of squares by which an RSS found by subtraction may be too high."""


@routine
def complete(task: Task, root: Root, state: np.ndarray, highest: int, least_rss: float) -> int:
    """Try a node's subsets of up to `highest` columns. Returns the operations spent, or 0 if it declines.

    `a[k]` is the lower triangle of the cross-products once k columns are picked and taken out of the others.
    Its column 0 is the response. c is a column's product with the response there, and d that with itself.
    """
    n_fixed = 0
    for term in root.free:
        n_fixed += root.widths[term] if state[term] == FIXED else 0
    size = root.size - len(root.b) + n_fixed
    room = highest - size
    columns = np.empty(len(root.cross), np.uint64)
    owner = np.empty(len(root.cross), np.int64)
    n = _list_columns(root, state, room, columns, owner)
    if n > _MOST_COLUMNS or n_fixed > _MOST_FIXED:
        return 0
    a = np.empty((MOST_ROOM, n, n))
    for i in range(n):
        row = columns[i]
        for j in range(i + 1):
            a[0, i, j] = root.cross[row, columns[j]]
    a[0, 0, 0] -= _ROUNDING * root.cross[-1, -1]
    spent = 1 + n * n * (n_fixed + 2) // 2
    for _ in range(n_fixed):
        n -= 1
        _eliminate(a, 0, 0, n)

    limits = np.empty(MOST_ROOM + 2)
    for k in range(len(limits)):
        can_win = k <= room and least_rss * task.inverse_limits[size + k] < 1
        limits[k] = 1 / task.inverse_limits[size + k] if can_win else -np.inf
    n_found_before = task.found.length[0]
    stops = np.empty(MOST_ROOM, np.int64)  # after k picks, the columns before stops[k] are still to try
    picked = np.empty(MOST_ROOM, np.int64)  # the terms of the columns picked
    c = np.empty(n)
    d = np.empty(n)
    stops[0] = n
    k = 0
    while True:
        if a[k, 0, 0] < limits[k]:
            _offer(task, root.widths, state, picked[:k], a[k, 0, 0], size)
        is_last_pair = room - k <= 2  # the last two picks need no elimination
        stop = stops[k] if is_last_pair else 0
        for i in range(stop):
            c[i] = a[k, i, 0]
            d[i] = a[k, i, i]
        for i in range(1, stop):
            picked[k] = owner[i]
            inverse = 1 / d[i]
            slope = c[i] * inverse
            rss = c[0] - slope * c[i]
            if rss < limits[k + 1]:
                _offer(task, root.widths, state, picked[: k + 1], rss, size)
            excess = rss - limits[k + 2]
            n_winners = 0  # counted first, in a loop that vectorises
            for j in range(i - 1 if excess < np.inf else 0):
                product = a[k, i, j + 1]
                n_winners += (c[j + 1] - slope * product) ** 2 > excess * (
                    d[j + 1] - product * product * inverse
                )
            for j in range(1, i if n_winners else 0):
                product = a[k, i, j]
                gain = (c[j] - slope * product) ** 2 / (d[j] - product * product * inverse)
                if gain > excess:
                    picked[k + 1] = owner[j]
                    _offer(task, root.widths, state, picked[: k + 2], rss - gain, size)
        spent += stop * stop
        if not free_rows(task.found):  # leave the node to the branching, which can pause
            task.found.length[0] = n_found_before
            return 0
        k -= is_last_pair
        while k >= 0 and stops[k] == 1:
            k -= 1
        if k < 0:
            return spent
        stops[k] -= 1
        stops[k + 1] = stops[k]
        picked[k] = owner[stops[k]]
        _eliminate(a, k, k + 1, stops[k])
        k += 1


@inlined
def _list_columns(root: Root, state: np.ndarray, room: int, columns: np.ndarray, owner: np.ndarray) -> int:
    """List the response, the free columns that fit and the fixed ones, with their terms. Returns n."""
    columns[0] = len(root.b)
    n = 1
    for wanted in (FREE, FIXED):
        for term in root.free:
            if state[term] == wanted and (wanted == FIXED or root.widths[term] <= room):
                for i in range(root.widths[term]):
                    columns[n] = root.firsts[term] + i
                    owner[n] = term
                    n += 1
    return n


@inlined
def _eliminate(a: np.ndarray, source: int, target: int, pivot: int) -> None:
    """Take column `pivot` out of the earlier columns of the lower triangle `a[source]`."""
    for i in range(pivot):
        weight = a[source, pivot, i] / a[source, pivot, pivot]
        for j in range(i + 1):
            a[target, i, j] = a[source, i, j] - weight * a[source, pivot, j]


@routine
def _offer(
    task: Task, widths: np.ndarray, state: np.ndarray, picked: np.ndarray, rss: float, size: int
) -> None:
    """Record the fixed terms plus a column of each `picked` one, if those are whole terms with margins."""
    subset = np.empty(len(state), np.int8)
    for term in range(len(state)):
        n_taken = 0
        for owner in picked:
            n_taken += owner == term
        if 0 < n_taken < widths[term]:
            return
        subset[term] = FIXED if n_taken or state[term] == FIXED else OUT
    for owner in picked:
        for term in range(len(state)):
            if task.needs[owner, term] and subset[term] == OUT:
                return
    if free_rows(task.found):
        record(task, subset, rss, size + len(picked))
