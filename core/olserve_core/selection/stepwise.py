"""Forward, backward and two-way selection.

`walk_quickly` runs the compiled loop. `steps` takes the same moves one at a time, so that they can be
recorded or scored from the rows. Where plain cross-products cannot be trusted and the Gram is precise, both
price the remaining moves by refitting.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from olserve_core.errors import InputError
from olserve_core.fitting import Gram
from olserve_core.progress import Progress
from olserve_core.selection import walking
from olserve_core.selection.criteria import TIE, Yardstick, yardstick
from olserve_core.selection.row_criteria import Judge
from olserve_core.selection.search import Search
from olserve_core.selection.subspace import Space
from olserve_core.selection.walkers import Walker, walker_for, wide_factor
from olserve_core.selection.walking import DOUBT, STEPS, Rules, Walk

_BUDGET = 100_000_000
_MOST_REFIT_COLUMNS = 200


@dataclass(frozen=True)
class Position:
    """A model on the path, and the df, RSS and score of each `allowed` move. `chosen` is -1 at the end."""

    inside: np.ndarray
    size: int
    rss: float
    score: float
    allowed: np.ndarray
    df: np.ndarray
    rss_after: np.ndarray
    scores: np.ndarray
    chosen: int


def rules_of(search: Search, n: int, adds: bool, drops: bool, exhaust: bool = False) -> Rules:
    no_tolls = np.zeros(len(search.keep))
    return Rules(search.edges, search.margins, search.keep, adds, drops, search.largest(n), exhaust, no_tolls)


def walk_quickly(search: Search, gram: Gram, progress: Progress) -> np.ndarray:
    """Which terms the strategy ends with."""
    rules, start = _plan(search, gram)
    if wide_factor(search, gram) is not None:
        *_, end = _positions(search, gram, rules, start, None, progress)
        return end.inside
    stick = yardstick(search.strategy.criterion, search, gram)
    walk, _ = run(search, gram, rules, stick, start, _can_refit(search, gram), progress)
    if not (walk.counts[DOUBT] and _can_refit(search, gram)):
        return walk.inside
    *_, end = _positions(search, gram, rules, walk.inside, None, progress, refit=True)
    return end.inside


def steps(search: Search, gram: Gram, judge: Judge | None, progress: Progress) -> Iterator[Position]:
    """Every model on the strategy's path. A `judge` scores them in place of the criterion's formula."""
    return _positions(search, gram, *_plan(search, gram), judge, progress)


def run(
    search: Search,
    gram: Gram,
    rules: Rules,
    stick: Yardstick,
    start: np.ndarray,
    careful: bool,
    progress: Progress,
) -> tuple[Walk, np.ndarray]:
    """The walk's end, and each step's term, size and RSS."""
    walk, log, waiting = Walker(search, gram, rules).walk, np.empty((_most_steps(start), 3)), start.copy()
    while walking.advance(walk, rules, stick, waiting, careful, log, _BUDGET) == walking.PAUSED:
        progress(min(walk.counts[STEPS] / len(start), 1))
    return walk, log[: walk.counts[STEPS]]


def _plan(search: Search, gram: Gram) -> tuple[Rules, np.ndarray]:
    method = search.strategy.method
    rules = rules_of(search, gram.n, method != "backward", method != "forward")
    if method == "backward" and search.edges[-1] >= gram.n and search.fit_all(gram).df_residual < 1:
        raise InputError(
            "saturated_scope",
            f"Backward selection starts from the whole scope, which fits all {gram.n:,} rows exactly. "
            "Use forward or stepwise, or fewer terms.",
        )
    return rules, search.keep | (method == "backward")


def _positions(
    search: Search,
    gram: Gram,
    rules: Rules,
    start: np.ndarray,
    judge: Judge | None,
    progress: Progress,
    refit: bool = False,
) -> Iterator[Position]:
    stick = yardstick(search.strategy.criterion, search, gram)
    walker, inside = walker_for(search, gram, rules), start.copy()
    for t in np.flatnonzero(start).tolist():
        progress(0)
        walker.move(t)
    space = None
    for step in range(_most_steps(start) + 1):

        def report(_: float = 0, share: float = min(step / max(len(start), 1), 1)) -> None:
            progress(share)

        report()
        allowed = walking.open_moves(rules, inside)
        moves, df, after = allowed.nonzero()[0], np.zeros(len(inside), np.int64), np.zeros(len(inside))
        if not refit:
            size, rss = walker.rank - search.intercept, walker.price(allowed, df, after)
            refit = walker.in_doubt and _can_refit(search, gram)
        if refit or judge:
            space = space or Space.of(search, gram, report)
            current = np.flatnonzero(inside).tolist()
            models = [current, *(sorted({t}.symmetric_difference(current)) for t in moves.tolist())]
        if refit and space:
            fit = space.regress(current)
            size, rss = fit.size, fit.rss
            for t, model in zip(moves.tolist(), models[1:]):
                report()
                fit = space.regress(model)
                df[t], after[t] = fit.size - size, fit.rss
        scores = np.zeros(len(inside))
        if judge and space:
            errors = np.maximum(judge(space, current, models, report), stick.floor)
            bar, scores[moves], tie = errors[0], errors[1:], np.nan_to_num(errors[0], posinf=0) * TIE
        else:
            bar, tie = walking.score_moves(stick, allowed, size, rss, df, after, scores)
        t = (
            walking.best_move(rules, allowed, inside, size, df, scores, bar, tie)
            if step < _most_steps(start)
            else -1
        )
        yield Position(inside.copy(), size, rss, float(bar), allowed, df, after, scores, t)
        if t < 0:
            return
        inside[t] = not inside[t]
        if not refit:
            walker.move(t)


def _can_refit(search: Search, gram: Gram) -> bool:
    return gram.precise and len(search.columns) <= _MOST_REFIT_COLUMNS


def _most_steps(start: np.ndarray) -> int:
    """Far more than any path takes. It only keeps rounding from causing an endless cycle."""
    return 10 * len(start)
