"""The exact search: rounds of branch and bound, in threads, on the nodes whose bounds are weakest.

A round deals nodes to a fixed number of lanes, each with the same limits and a fixed amount of work, and
merges their results in order. So neither the number of threads nor their timing can change the outcome.
"""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from time import monotonic

import numpy as np

from olserve_core.fitting import Gram
from olserve_core.parallel import core_count
from olserve_core.progress import Progress
from olserve_core.selection.criteria import Yardstick, score, yardstick
from olserve_core.selection.frontier import explore
from olserve_core.selection.leaderboard import Entry, Leaderboard
from olserve_core.selection.nodes import FIXED, FREE, OUT, Lane, Nodes, empty_nodes
from olserve_core.selection.search import Search
from olserve_core.selection.stepwise import rules_of, run
from olserve_core.selection.subspace import Space

_LANES = 8
_NODES_PER_LANE = 512
_FOUND_PER_LANE, _PENDING_PER_LANE = 256, 4096
_FIRST_BUDGET, _LAST_BUDGET = 500_000, 32_000_000
"""Operations for each lane in a round. Early rounds are short, to spread the work and tighten the limits."""
_SEEDING_GRACE = 1.0
"""Seconds past the time limit for entering the stepwise models, so that a short limit still gives a table."""
_CROWDED = 100_000
"""With more open nodes than this, those nearest to closing go first, which keeps memory bounded."""


@dataclass(frozen=True)
class Ranking:
    """`gap` is None when the search ran to its end."""

    entries: list[Entry]
    gap: float | None
    space: Space
    stick: Yardstick


class _OutOfTime(Exception):
    pass


def rank_subsets(search: Search, gram: Gram, progress: Progress) -> Ranking:
    started, strategy = monotonic(), search.strategy

    def elapsed() -> float:
        return min((monotonic() - started) / strategy.time_limit, 1)

    def report(_: float = 0) -> None:
        progress(elapsed())

    def check() -> None:
        report()
        if elapsed() == 1:
            raise _OutOfTime

    space = Space.of(search, gram, report)
    stick = yardstick(strategy.criterion, search, gram, space.full)
    board = Leaderboard(search, space, stick)
    for seed in _seeds(search, gram, stick, report):
        board.offer(*seed)
        report()
        if monotonic() > started + strategy.time_limit + _SEEDING_GRACE:
            break
    needs = np.zeros((len(search.keep),) * 2, bool)
    needs[tuple(search.margins.T)] = True

    states, ratios, budget = (
        np.where(search.keep, FIXED, FREE).astype(np.int8)[None],
        np.zeros(1),
        _FIRST_BUDGET,
    )
    pool = ThreadPoolExecutor(min(core_count(), _LANES))
    try:
        while len(states):
            order = np.argsort(ratios if len(ratios) < _CROWDED else -ratios, kind="stable")[
                : _LANES * _NODES_PER_LANE
            ]
            hands = [order[first::_LANES] for first in range(min(_LANES, len(order)))]
            limits = board.limits.copy()
            lanes = [_lane(space, needs, limits) for _ in hands]
            futures = [
                pool.submit(explore, lane, states[hand], ratios[hand], budget)
                for lane, hand in zip(lanes, hands)
            ]
            while wait(futures, timeout=0.2).not_done:
                check()
            done = [hand[: future.result()] for hand, future in zip(hands, futures)]
            subsets, subset_ratios, sizes = _joined([lane.found for lane in lanes])
            for i in np.argsort(subset_ratios, kind="stable"):
                board.offer(subsets[i] != OUT, sizes[i], subset_ratios[i] * limits[sizes[i]])
                check()
            waiting = np.delete(np.arange(len(states)), np.concatenate(done))
            new_states, new_ratios, _ = _joined([lane.pending for lane in lanes])
            states, ratios = (
                np.concatenate([states[waiting], new_states]),
                np.append(ratios[waiting], new_ratios),
            )
            budget = min(2 * budget, _LAST_BUDGET)
            if len(states):
                check()
    except _OutOfTime:
        return Ranking(board.entries(), board.gap(float(ratios.min())), space, stick)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Ranking(board.entries(), None, space, stick)


def _lane(space: Space, needs: np.ndarray, limits: np.ndarray) -> Lane:
    reach, open_sizes = np.full(len(space.vectors), np.inf), np.flatnonzero(limits)
    reach[open_sizes] = space.unit / limits[open_sizes]
    found, pending = (
        empty_nodes(_FOUND_PER_LANE, len(needs)),
        empty_nodes(_PENDING_PER_LANE + len(needs), len(needs)),
    )
    return Lane(space.vectors, space.edges, needs, reach, int(open_sizes.max(initial=0)), found, pending)


def _joined(stacks: list[Nodes]) -> list[np.ndarray]:
    """The states, ratios and sizes of all the nodes."""
    return [np.concatenate([stack[part][: stack.height[0]] for stack in stacks]) for part in range(3)]


def _seeds(
    search: Search, gram: Gram, stick: Yardstick, progress: Progress
) -> list[tuple[np.ndarray, int, float]]:
    """The terms, size and RSS of the models on one-way and two-way paths from both ends, best first."""
    met = []
    for from_full, two_way in ((False, False), (True, False), (False, True), (True, True)):
        rules = rules_of(search, gram.n, two_way or not from_full, two_way or from_full, exhaust=not two_way)
        inside = search.keep | from_full
        for t, size, rss in run(search, gram, rules, stick, inside, False, progress)[1].tolist():
            inside[int(t)] ^= True
            met.append((inside.copy(), int(size), rss))
    return sorted(met, key=lambda seed: score(stick, seed[2], seed[1]))
