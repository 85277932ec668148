"""The depth-first heart of the exact search: drop terms from a well-conditioned node while that can pay.

Each step branches on one term. A child level drops it, and the level itself goes on with it fixed.
"""

import numpy as np

from olserve_core.selection.bounds import Bounds, allocate_bounds, narrow, weigh
from olserve_core.selection.completion import MOST_ROOM, complete
from olserve_core.selection.kernels import helper, kernel
from olserve_core.selection.levels import Levels, Scratch, allocate, eliminate, fill_child, sort_terms
from olserve_core.selection.nodes import FIXED, OUT, Lane, Root, push, report, vacancies


@kernel
def dive(lane: Lane, root: Root, budget: int) -> int:
    """Search below a root, and return the operations spent.

    When that is about `budget`, or no more subsets can be reported, the open levels become pending nodes.
    """
    levels, scratch = allocate(len(root.state), len(root.free), len(root.b))
    bounds, linked = allocate_bounds(levels), _start(lane, root, levels)
    bounds.lowest[1], bounds.highest[1], bounds.ratio[1] = 0, root.size, root.ratio
    level, last, spent = 0, len(root.free), 0
    while True:
        if bounds.highest[level + 1] >= 0:
            eliminate(levels, scratch, level, 0 if linked else last, min(last + 1, len(root.free)))
            if level:
                report(lane, levels.state[level + 1], levels.rss[level + 1], levels.size[level + 1])
            work, opened = _open_child(levels, scratch, bounds, lane.reach, level, last)
            level, spent = level + opened, spent + work
        while level and (levels.count[level] == 0 or bounds.highest[level] < 0):
            level -= 1
        if not level:
            return spent
        if spent > budget or level + 1 == len(levels.size) or not vacancies(lane.found):
            for waiting in range(1, level + 1):
                if levels.count[waiting] and bounds.highest[waiting] >= 0:
                    push(lane.pending, levels.state[waiting], bounds.ratio[waiting], levels.size[waiting])
            return spent
        last, highest = levels.count[level] - 1, bounds.highest[level]
        room, work = highest - levels.size[level] + levels.edge[level, last + 1], 0
        if room <= MOST_ROOM and last > MOST_ROOM:
            work = complete(lane, root, levels.state[level], highest, levels.rss[level])
        if work:
            bounds.highest[level] = bounds.highest[level + 1] = -1
        else:
            work = narrow(levels, bounds, lane.reach, level, last)
            _branch(levels, bounds, lane.needs, level, last, linked)
        spent += work


@helper
def _start(lane: Lane, root: Root, levels: Levels) -> bool:
    """Make level 0, whose child is the root with its terms sorted. Returns whether any needs another."""
    linked = False
    for g, t in enumerate(root.free):
        levels.term[0, g], levels.edge[0, g] = t, root.firsts[t]
        for other in root.free:
            linked |= lane.needs[t, other]
    levels.edge[0, len(root.free)], levels.size[0], levels.rss[0] = len(root.b), root.size, root.rss
    for i in range(len(root.b)):
        levels.b[0, i] = root.b[i]
        for j in range(len(root.b)):
            levels.v[0, i, j] = root.v[i, j]
    for t in range(len(root.state)):
        levels.state[1, t] = root.state[t]
    return linked


@helper
def _branch(levels: Levels, bounds: Bounds, needs: np.ndarray, level: int, last: int, linked: bool) -> None:
    """Drop the last term and those that need it from the child, and fix it and its margins in the level."""
    state, child, t = levels.state, level + 1, levels.term[level, last]
    levels.count[level] = last
    if state[level, t] == FIXED:  # as the margin of an earlier one
        bounds.highest[child] = -1
        return
    for other in range(state.shape[1]):
        state[child, other] = state[level, other]
    state[level, t], state[child, t] = FIXED, OUT
    for g in range(last if linked else 0):
        other = levels.term[level, g]
        if needs[t, other]:
            state[level, other] = FIXED
        if needs[other, t]:
            state[child, other] = OUT


@helper
def _open_child(
    levels: Levels, scratch: Scratch, bounds: Bounds, reach: np.ndarray, level: int, last: int
) -> tuple[int, bool]:
    """Finish the child, unless its cheapest drop rules out every size. Returns the work, and if it did."""
    child = level + 1
    least_rss = levels.rss[child] + sort_terms(levels, scratch, level, last)
    low, high = bounds.lowest[child], min(bounds.highest[child], levels.size[child] - 1)
    while low <= high and least_rss * reach[low] >= 1:
        low += 1
    span = levels.edge[level, last]
    if low > high:
        return 20 * span, False
    bounds.lowest[child], bounds.highest[child] = low, high
    fill_child(levels, scratch, level)
    weigh(levels, bounds, child, scratch.row)
    return span * (20 + span * (2 + levels.size[level] - levels.size[child]) // 2), True
