"""One stepwise walk by an extended BIC, in which each term pays a toll to come in."""

from collections.abc import Sequence

import numpy as np

from olserve_core.moments import Moments
from olserve_core.progress import Progress
from olserve_core.selection import Search, Strategy
from olserve_core.selection.criteria import scoring_for
from olserve_core.selection.moves import Current, Moves, Rules, advance, empty_moves, score_moves
from olserve_core.selection.walkers import Walker

_MOST_SIZE, _ROWS_PER_COEFFICIENT = 400, 5
_LEAST_PENALTY = 4.0


def step_through(
    moments: Moments,
    widths: Sequence[int],
    tolls: Sequence[float],
    n_started: int,
    n_kept: int,
    progress: Progress,
) -> list[int]:
    """The terms that are in at the end, in the order that they came in.

    The moments are of the constant, terms of the given `widths`, and the response. The walk starts from the
    first `n_started` terms, and keeps the first `n_kept`.
    """
    numbers = np.arange(len(widths))
    search = Search(
        Strategy("stepwise", "bic", max_size=min(moments.n // _ROWS_PER_COEFFICIENT, _MOST_SIZE)),
        intercept=True,
        columns=np.arange(len(moments.shift)),
        edges=np.cumsum([1, *widths]),
        margins=np.empty((0, 2), np.int64),
        keep=numbers < n_kept,
    )
    scoring = scoring_for("bic", search, moments)._replace(penalty=max(np.log(moments.n) / 2, _LEAST_PENALTY))
    rules = Rules(search.edges, search.margins, search.keep, True, True, search.largest(moments.n), scoring)
    order = dict.fromkeys(range(n_started))

    def evaluate(walker: Walker, rules: Rules, inside: np.ndarray, moves: Moves) -> Current:
        progress(min(len(order) / max(len(widths), 1), 1))
        current = score_moves(scoring, moves, walker.rank - 1, walker.price(moves), False)
        moves.scores[:] += np.where(inside, -1, 1) * np.asarray(tolls) * moves.allowed
        return current

    def take(walker: Walker, rules: Rules, term: int) -> None:
        order.setdefault(term)
        walker.move(term)

    walker = Walker(search, moments, rules)
    walker.enter(numbers[:n_started], lambda share: progress(0))
    inside = numbers < n_started
    advance(walker, evaluate, take, rules, inside, empty_moves(len(widths)), 10 * len(widths))
    return [t for t in order if inside[t]]
