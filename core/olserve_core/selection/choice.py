"""From a Gram to the chosen terms, and nothing else: the entry point for resamples."""

import numpy as np

from olserve_core.fitting import Gram
from olserve_core.progress import Progress, portion, silent
from olserve_core.selection.criteria import TIE, score
from olserve_core.selection.row_criteria import Judge
from olserve_core.selection.search import Search
from olserve_core.selection.stepwise import steps, walk_quickly
from olserve_core.selection.subsets import Ranking, rank_subsets


def choose(
    search: Search, gram: Gram, judge: Judge | None = None, progress: Progress = silent
) -> tuple[int, ...]:
    """The numbers of the terms that the strategy picks. `cv` and `boot` need a `judge` on the Gram's rows."""
    if search.strategy.needs_rows != (judge is not None):
        raise ValueError("a judge goes with the criteria that need rows, and only with them")
    if search.strategy.is_exact:
        ranking = rank_subsets(search, gram, portion(progress, 0, 0.9))
        return ranking.entries[winner(scores_of(ranking, judge, portion(progress, 0.9, 1)))].terms
    if judge:
        *_, end = steps(search, gram, judge, progress)
        return tuple(np.flatnonzero(end.inside).tolist())
    return tuple(walk_quickly(search, gram, progress).nonzero()[0].tolist())


def scores_of(ranking: Ranking, judge: Judge | None, progress: Progress) -> np.ndarray:
    if judge:
        errors = judge(ranking.space, (), [entry.terms for entry in ranking.entries], progress)
        return np.maximum(errors, ranking.stick.floor)
    return np.array([score(ranking.stick, entry.rss, entry.size) for entry in ranking.entries])


def winner(scores: np.ndarray) -> int:
    """The first of the lowest scores."""
    return int(np.argmax(scores <= scores.min() + TIE * abs(scores.min())))
