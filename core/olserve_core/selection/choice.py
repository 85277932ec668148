"""From moments to the chosen terms, and nothing else: the entry point for resamples."""

import numpy as np

from olserve_core.moments import Moments
from olserve_core.progress import Progress, portion, silent
from olserve_core.selection.criteria import TIE, score
from olserve_core.selection.exact.rounds import Ranking, rank_subsets
from olserve_core.selection.row_criteria import ErrorEstimator
from olserve_core.selection.search import Search
from olserve_core.selection.stepwise import steps


def choose(
    search: Search,
    moments: Moments,
    estimate_errors: ErrorEstimator | None = None,
    progress: Progress = silent,
) -> tuple[int, ...]:
    """The numbers of the terms that the strategy picks. `cv` and `boot` need `estimate_errors`."""
    if search.strategy.needs_rows != (estimate_errors is not None):
        raise ValueError("estimate_errors goes with the criteria that need rows, and only with them")
    if search.strategy.is_exact:
        ranking = rank_subsets(search, moments, portion(progress, 0, 0.9))
        scores = scores_of(ranking, estimate_errors, portion(progress, 0.9, 1))
        return ranking.entries[winner(scores)].terms
    *_, end = steps(search, moments, estimate_errors, progress, every_step=False)
    return tuple(end.inside.nonzero()[0].tolist())


def scores_of(ranking: Ranking, estimate_errors: ErrorEstimator | None, progress: Progress) -> np.ndarray:
    if estimate_errors:
        errors = estimate_errors(ranking.space, (), [entry.terms for entry in ranking.entries], progress)
        return np.maximum(errors, ranking.scoring.floor)
    return np.array([score(ranking.scoring, entry.rss, entry.size) for entry in ranking.entries])


def winner(scores: np.ndarray) -> int:
    """The first of the lowest scores."""
    return int(np.argmax(scores <= scores.min() + TIE * abs(scores.min())))
