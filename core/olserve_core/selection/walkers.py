"""The current model of a stepwise path, which takes moves and prices those that are open."""

from dataclasses import replace

import numpy as np

from olserve_core.moments import Moments
from olserve_core.moments.numbering import to_narrow
from olserve_core.progress import Progress
from olserve_core.selection import walking
from olserve_core.selection.moves import Moves, Rules
from olserve_core.selection.search import Search
from olserve_core.selection.subspace import unit_scales
from olserve_core.selection.walking import Walk

_OPERATIONS_PER_REPORT = 100_000_000


class Walker:
    """It starts at the model with no terms."""

    def __init__(self, search: Search, moments: Moments, rules: Rules) -> None:
        p = len(search.columns)
        self._rules = rules
        self.walk = Walk(
            moments=np.ascontiguousarray(moments.matrix()),
            columns=search.columns,
            scales=unit_scales(moments)[search.columns],
            factor=np.empty((min(p, moments.n), 2 * p if rules.drops else p)),
            within=np.empty((p, search.widest)),
            with_y=np.empty(p),
            status=np.zeros(p, np.int8),
            rank=np.zeros(1, np.int64),
            in_doubt=np.zeros(1, bool),
        )
        walking.begin(self.walk, rules)
        step_cost = self.walk.factor.size * (search.widest + 1) + self.walk.within.size * search.widest // 8
        self.steps_per_report = max(_OPERATIONS_PER_REPORT // step_cost, 1)

    @property
    def rank(self) -> int:
        return int(self.walk.rank[0])

    @property
    def in_doubt(self) -> bool:
        return bool(self.walk.in_doubt[0])

    def enter(self, terms: np.ndarray, progress: Progress) -> None:
        for first in range(0, len(terms), self.steps_per_report):
            progress(first / len(terms))
            walking.move_terms(self.walk, self._rules, terms[first : first + self.steps_per_report])

    def move(self, term: int) -> None:
        walking.move_terms(self.walk, self._rules, np.array([term]))

    def price(self, moves: Moves) -> float:
        """Fill in each allowed move's change in rank and the RSS after it. Returns the present RSS."""
        return walking.price(self.walk, self._rules, moves)


class AbsorbingWalker:
    """For a scope with a wide factor, whose own move would cost the cube of its levels at every step.

    One walker goes over the narrow columns as they are, and one over what is left of them once the factor is
    eliminated. The factor's move changes walkers.
    """

    def __init__(self, search: Search, moments: Moments, rules: Rules, term: int) -> None:
        start, stop = search.edges[term : term + 2]
        others = np.delete(search.columns, slice(start, stop))
        left, elimination = moments.eliminate(search.columns[start:stop])
        left = replace(left, n=moments.n - elimination.rank)
        edges = search.edges - (stop - start) * (np.arange(len(search.edges)) > term)
        narrow = replace(search, columns=to_narrow(others, moments.wide), edges=edges)
        self._walkers = [
            Walker(narrow, each, rules._replace(edges=edges)) for each in (moments.narrow(), left)
        ]
        self._term = term
        self._own_rank = elimination.rank
        self._is_in = False

    @property
    def rank(self) -> int:
        return self._rank(self._is_in)

    @property
    def in_doubt(self) -> bool:
        return any(walker.in_doubt for walker in self._walkers)

    def enter(self, terms: np.ndarray, progress: Progress) -> None:
        self._is_in = self._term in terms
        for walker in self._walkers:
            walker.enter(terms[terms != self._term], progress)

    def move(self, term: int) -> None:
        if term == self._term:
            self._is_in = not self._is_in
        else:
            for walker in self._walkers:
                walker.move(term)

    def price(self, moves: Moves) -> float:
        rss = self._walkers[self._is_in].price(moves)
        if moves.allowed[self._term]:
            no_moves = moves._replace(allowed=np.zeros_like(moves.allowed))
            moves.rss[self._term] = self._walkers[not self._is_in].price(no_moves)
            moves.df[self._term] = self._rank(not self._is_in) - self.rank
        return rss

    def _rank(self, is_in: bool) -> int:
        return self._walkers[is_in].rank + is_in * self._own_rank


def walker_for(search: Search, moments: Moments, rules: Rules) -> Walker | AbsorbingWalker:
    is_wide = search.columns[search.edges[:-1]] == moments.wide.start
    if moments.wide and is_wide.any():
        return AbsorbingWalker(search, moments, rules, int(is_wide.argmax()))
    return Walker(search, moments, rules)
