"""Forward, backward and two-way selection: where a path starts, and what scores its moves.

Moves are scored from cross-products, in compiled code. Python scores them for a scope with a wide factor,
for a criterion that needs the rows, and by refitting where plain cross-products cannot be trusted.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from olserve_core.errors import InputError
from olserve_core.moments import Moments
from olserve_core.progress import Progress
from olserve_core.selection.criteria import TIE, scoring_for
from olserve_core.selection.moves import STAY, Current, Moves, Rules, advance, empty_moves, score_moves
from olserve_core.selection.row_criteria import ErrorEstimator
from olserve_core.selection.search import Search
from olserve_core.selection.subspace import Space
from olserve_core.selection.walkers import AbsorbingWalker, Walker, walker_for
from olserve_core.selection.walking import advance_walk

_MOST_REFIT_COLUMNS = 200
_MOST_STEPS_PER_TERM = 10
"""Far more than any path takes. It only keeps rounding from causing an endless cycle."""


class Position(NamedTuple):
    """A model on the path, and the df, RSS and score of each `allowed` move. `chosen` is STAY at the end.

    The arrays of the moves last only until the next position.
    """

    inside: np.ndarray
    size: int
    rss: float
    score: float
    allowed: np.ndarray
    df: np.ndarray
    rss_after: np.ndarray
    scores: np.ndarray
    chosen: int


def steps(
    search: Search,
    moments: Moments,
    estimate_errors: ErrorEstimator | None,
    progress: Progress,
    every_step: bool = True,
) -> Iterator[Position]:
    """The models on the strategy's path. Without `every_step`, some before the last are skipped."""
    method = search.strategy.method
    if method == "backward" and search.edges[-1] >= moments.n and search.fit_all(moments).df_residual < 1:
        raise InputError(
            "saturated_scope",
            f"Backward selection starts from the whole scope, which fits all {moments.n:,} rows exactly. "
            "Use forward or stepwise, or fewer terms.",
        )
    rules = Rules(
        search.edges,
        search.margins,
        search.keep,
        adds=method != "backward",
        drops=method != "forward",
        largest=search.largest(moments.n),
        scoring=scoring_for(search.strategy.criterion, search, moments),
        stops_in_doubt=moments.precise and len(search.columns) <= _MOST_REFIT_COLUMNS,
    )
    start = search.keep | (method == "backward")
    return Path(search, moments, rules, estimate_errors, progress).follow(start, every_step)


class Path:
    """A path under given rules. `estimate_errors` scores its models in place of the rules' formula."""

    def __init__(
        self,
        search: Search,
        moments: Moments,
        rules: Rules,
        estimate_errors: ErrorEstimator | None,
        progress: Progress,
    ) -> None:
        self._search = search
        self._moments = moments
        self._rules = rules
        self._estimate_errors = estimate_errors
        self._progress = progress
        self._share_done = 0.0
        self._walker: Walker | AbsorbingWalker | None = None
        """None while the moves are priced by refitting."""

    def follow(self, start: np.ndarray, every_step: bool = True) -> Iterator[Position]:
        """The models met from the terms marked in `start`."""
        if not (self._rules.stops_in_doubt and self._space.is_nearly_aliased):
            self._walker = walker_for(self._search, self._moments, self._rules)
            self._walker.enter(start.nonzero()[0], self._report)
        inside = start.copy()
        moves = empty_moves(len(inside))
        n_taken = 0
        while True:
            self._report()
            n_steps = min(self._steps_at_once(every_step), _MOST_STEPS_PER_TERM * len(inside) - n_taken)
            current, term = self._advance(inside, moves, n_steps)
            if current.in_doubt:
                self._walker = None
                continue
            before = inside.copy()
            if term != STAY:
                before[term] = not before[term]
            yield Position(before, current.size, current.rss, current.score, *moves, term)
            if term == STAY:
                return
            n_taken += n_steps
            self._share_done = min(n_taken / len(inside), 1)

    def _steps_at_once(self, every_step: bool) -> int:
        if every_step or self._estimate_errors or not isinstance(self._walker, Walker):
            return 1
        return self._walker.steps_per_report

    def _advance(self, inside: np.ndarray, moves: Moves, n_steps: int) -> tuple[Current, int]:
        if isinstance(self._walker, Walker) and not self._estimate_errors:
            return advance_walk(self._walker.walk, self._rules, inside, moves, n_steps)
        return advance(self, Path._evaluate, Path._take, self._rules, inside, moves, n_steps)

    def _evaluate(self, rules: Rules, inside: np.ndarray, moves: Moves) -> Current:
        if self._walker:
            rss = self._walker.price(moves)
            size = self._walker.rank - self._search.intercept
            current = score_moves(
                rules.scoring, moves, size, rss, rules.stops_in_doubt and self._walker.in_doubt
            )
        else:
            current = score_moves(rules.scoring, moves, *self._refit(inside, moves), False)
        if current.in_doubt or not self._estimate_errors:
            return current
        terms = inside.nonzero()[0].tolist()
        models = [terms, *(sorted({term}.symmetric_difference(terms)) for term in moves.allowed.nonzero()[0])]
        errors = self._estimate_errors(self._space, terms, models, self._report)
        errors = np.maximum(errors, rules.scoring.floor)
        moves.scores[moves.allowed] = errors[1:]
        tolerance = float(np.nan_to_num(errors[0], posinf=0)) * TIE
        return current._replace(score=float(errors[0]), tolerance=tolerance)

    def _take(self, rules: Rules, term: int) -> None:
        if self._walker:
            self._walker.move(term)

    def _refit(self, inside: np.ndarray, moves: Moves) -> tuple[int, float]:
        """Fill in each move's df and RSS from the accurate factor. Returns the present size and RSS."""
        current = self._space.regress(inside.nonzero()[0])
        for term in moves.allowed.nonzero()[0]:
            self._report()
            fit = self._space.regress(np.setxor1d(inside.nonzero()[0], term))
            moves.df[term] = fit.size - current.size
            moves.rss[term] = fit.rss
        return current.size, current.rss

    @cached_property
    def _space(self) -> Space:
        return Space.of(self._search, self._moments, self._report)

    def _report(self, share_of_step: float = 0) -> None:
        self._progress(self._share_done)
