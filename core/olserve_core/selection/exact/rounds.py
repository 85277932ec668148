"""The exact search's outer loop: rounds of work, in threads, on the nodes whose bounds are weakest.

A round deals nodes to a fixed number of tasks, each with the same limits and a fixed amount of work, and
merges their results in order. So neither the number of threads nor their timing can change the outcome.
"""

from dataclasses import dataclass
from time import monotonic

import numpy as np

from olserve_core.moments import Moments
from olserve_core.parallel import in_threads
from olserve_core.progress import Progress
from olserve_core.selection.criteria import Scoring, scoring_for
from olserve_core.selection.exact.branching import search_below
from olserve_core.selection.exact.frontier import explore
from olserve_core.selection.exact.leaderboard import Entry, Leaderboard
from olserve_core.selection.exact.nodes import FIXED, FREE, OUT, Task, empty_nodes, join
from olserve_core.selection.moves import Rules
from olserve_core.selection.search import Search
from olserve_core.selection.stepwise import Path, Position
from olserve_core.selection.subspace import Space

_TASKS = 8
_NODES_PER_TASK = 512
_FOUND_PER_TASK = 256
_PENDING_PER_TASK = 4096
_FIRST_BUDGET, _LAST_BUDGET = 500_000, 32_000_000
"""Operations for each task in a round. Early rounds are short, to spread the work and tighten the limits."""
_WARM_START_GRACE = 1.0
"""Seconds past the time limit for entering the stepwise models, so that a short limit still gives a table."""
_CROWDED = 100_000
"""With more open nodes than this, those nearest to closing go first, which keeps memory bounded."""


@dataclass(frozen=True)
class Ranking:
    """`gap` is None when the search ran to its end."""

    entries: list[Entry]
    gap: float | None
    space: Space
    scoring: Scoring


class _OutOfTime(Exception):
    pass


def rank_subsets(search: Search, moments: Moments, progress: Progress) -> Ranking:
    """The best subsets. Progress is the share of the time limit that has passed."""
    time_limit = search.strategy.time_limit
    started = monotonic()

    def report(_: float = 0) -> None:
        progress(min((monotonic() - started) / time_limit, 1))

    def check_time(_: float = 0) -> None:
        report()
        if monotonic() >= started + time_limit:
            raise _OutOfTime

    space = Space.of(search, moments, report)
    scoring = scoring_for(search.strategy.criterion, search, moments, space.full)
    board = Leaderboard(search, space, scoring)
    for model in _stepwise_models(search, moments, scoring, report):
        board.offer(model.inside, model.size, model.rss)
        report()
        if monotonic() > started + time_limit + _WARM_START_GRACE:
            break
    tree = _Tree(search, space, board)
    is_compiled = bool(search_below.signatures)  # type: ignore[attr-defined]
    try:
        # The first round always runs, and it settles a small scope.
        tree.run_round(report, check_time if is_compiled else report)
        if not is_compiled:  # the time limit is for searching
            started = monotonic()
        while len(tree.ratios):
            tree.run_round(check_time, check_time)
    except _OutOfTime:
        return Ranking(board.entries(), board.gap(float(tree.ratios.min())), space, scoring)
    return Ranking(board.entries(), None, space, scoring)


class _Tree:
    """The open nodes, as `states` and `ratios`. A round that is interrupted leaves them as they were."""

    def __init__(self, search: Search, space: Space, board: Leaderboard) -> None:
        self._space = space
        self._board = board
        self._needs = np.zeros((len(search.keep), len(search.keep)), bool)
        self._needs[tuple(search.margins.T)] = True
        self._budget = _FIRST_BUDGET
        self.states = np.where(search.keep, FIXED, FREE).astype(np.int8)[None]
        self.ratios = np.zeros(1)

    def run_round(self, while_searching: Progress, while_merging: Progress) -> None:
        priorities = self.ratios if len(self.ratios) < _CROWDED else -self.ratios
        order = np.argsort(priorities, kind="stable")[: _TASKS * _NODES_PER_TASK]
        batches = [order[first::_TASKS] for first in range(min(_TASKS, len(order)))]
        limits = self._board.limits.copy()
        tasks = [self._task(limits) for _ in batches]

        def work(index: int, _: Progress) -> np.ndarray:
            batch = batches[index]
            return batch[: explore(tasks[index], self.states[batch], self.ratios[batch], self._budget)]

        done = np.concatenate(in_threads(work, len(tasks), while_searching))
        found = join([task.found for task in tasks])
        for row in np.argsort(found.ratios, kind="stable"):
            size = found.sizes[row]
            self._board.offer(found.states[row] != OUT, size, found.ratios[row] * limits[size])
            while_merging(0)
        pending = join([task.pending for task in tasks])
        self.states = np.concatenate([np.delete(self.states, done, axis=0), pending.states])
        self.ratios = np.concatenate([np.delete(self.ratios, done), pending.ratios])
        self._budget = min(2 * self._budget, _LAST_BUDGET)

    def _task(self, limits: np.ndarray) -> Task:
        space = self._space
        n_terms = len(self._needs)
        open_sizes = np.flatnonzero(limits)
        inverse_limits = np.full(len(space.vectors), np.inf)
        inverse_limits[open_sizes] = space.unit / limits[open_sizes]
        return Task(
            space.vectors,
            space.edges,
            space.tolerance,
            self._needs,
            inverse_limits,
            largest=int(open_sizes.max(initial=0)),
            found=empty_nodes(_FOUND_PER_TASK, n_terms),
            pending=empty_nodes(_PENDING_PER_TASK + n_terms, n_terms),
        )


def _stepwise_models(
    search: Search, moments: Moments, scoring: Scoring, progress: Progress
) -> list[Position]:
    """The models of one-way paths and the ends of two-way ones, best first. They set the first limits."""
    two_way = Rules(search.edges, search.margins, search.keep, True, True, search.largest(moments.n), scoring)
    forward = two_way._replace(drops=False, exhaustive=True)
    backward = two_way._replace(adds=False, exhaustive=True)
    models: list[Position] = []
    for one_way, start in ((forward, search.keep), (backward, np.ones_like(search.keep))):
        models += Path(search, moments, one_way, None, progress).follow(start)
        models += Path(search, moments, two_way, None, progress).follow(start, every_step=False)
    return sorted(models, key=lambda model: model.score)
