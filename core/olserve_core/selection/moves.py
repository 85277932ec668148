"""The stepwise loop: score the open moves, take the best, and repeat.

A move adds or drops one term. The loop is handed the two functions that score and take moves, so the same
text runs compiled on cross-products, and in Python when the scores come from refits or from the rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from olserve_core.selection.criteria import TIE, Scoring, score
from olserve_core.selection.kernels import kernel, routine

STAY = -1
"""The move that ends a path."""


class Rules(NamedTuple):
    """Which moves a path may take. `edges`, `margins` and `keep` are those of `Search`.

    An `exhaustive` path goes on for as long as it has a move, better or not. One that `stops_in_doubt` hands
    control back when rounding could decide a move.
    """

    edges: np.ndarray
    margins: np.ndarray
    keep: np.ndarray
    adds: bool
    drops: bool
    largest: int
    scoring: Scoring
    exhaustive: bool = False
    stops_in_doubt: bool = False


class Moves(NamedTuple):
    """An entry for each term: whether it may move, the change in rank, and the RSS and score after that."""

    allowed: np.ndarray
    df: np.ndarray
    rss: np.ndarray
    scores: np.ndarray


class Current(NamedTuple):
    """The model that the moves start from. Scores within `tolerance` of each other tie."""

    size: int
    rss: float
    score: float
    tolerance: float
    in_doubt: bool


def empty_moves(n_terms: int) -> Moves:
    return Moves(np.zeros(n_terms, bool), np.zeros(n_terms, np.int64), np.zeros(n_terms), np.zeros(n_terms))


@routine
def advance[Model](
    model: Model,
    evaluate: Callable[[Model, Rules, np.ndarray, Moves], Current],
    take: Callable[[Model, Rules, int], None],
    rules: Rules,
    inside: np.ndarray,
    moves: Moves,
    n_steps: int,
) -> tuple[Current, int]:
    """Take up to `n_steps` moves, and mark them in `inside`.

    Returns the last model that was evaluated, and the term moved from there. `moves` is left as it was there.
    """
    while True:
        _open_moves(rules, inside, moves.allowed)
        current = evaluate(model, rules, inside, moves)
        term = STAY if current.in_doubt or n_steps == 0 else _best_move(rules, inside, moves, current)
        if term != STAY:
            inside[term] = not inside[term]
            take(model, rules, term)
            n_steps -= 1
        if term == STAY or n_steps == 0:
            return current, term


@kernel
def score_moves(scoring: Scoring, moves: Moves, size: int, rss: float, in_doubt: bool) -> Current:
    """Fill in the moves' scores from their df and RSS, and score the model that they start from."""
    for term in range(len(moves.allowed)):
        if moves.allowed[term]:
            moves.scores[term] = score(scoring, moves.rss[term], size + moves.df[term])
    own_score = score(scoring, rss, size)
    tolerance = score(scoring, rss * (1 + TIE), size) - own_score
    return Current(size, rss, own_score, tolerance, in_doubt)


@kernel
def _open_moves(rules: Rules, inside: np.ndarray, allowed: np.ndarray) -> None:
    """Mark the terms that may move: in, once their margins are; out, unless they are kept or needed."""
    for term in range(len(inside)):
        allowed[term] = (rules.drops and not rules.keep[term]) if inside[term] else rules.adds
    for pair in range(len(rules.margins)):
        term = rules.margins[pair, 0]
        margin = rules.margins[pair, 1]
        if inside[term]:
            allowed[margin] = False
        elif not inside[margin]:
            allowed[term] = False


@kernel
def _best_move(rules: Rules, inside: np.ndarray, moves: Moves, current: Current) -> int:
    """The order of preference is that of R's `step`: the last term whose drop loses no rank; then staying,
    drops and adds, by score."""
    allowed, df, _, scores = moves
    for term in range(len(allowed) - 1, -1, -1):
        if allowed[term] and inside[term] and df[term] == 0:
            return term
    must_move = rules.exhaustive or current.size > rules.largest
    best, best_score = STAY, current.score
    for dropping in (True, False):
        for term in range(len(allowed)):
            if not allowed[term] or inside[term] != dropping:
                continue
            fits = dropping or 0 < df[term] <= rules.largest - current.size
            is_better = scores[term] < best_score - current.tolerance or (must_move and best == STAY)
            if fits and is_better:
                best, best_score = term, scores[term]
    return best
