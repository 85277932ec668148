"""The best subsets met so far, and the RSS that a newcomer of each size must beat."""

from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import solve_triangular

from olserve_core.selection.criteria import Scoring, rss_for, score
from olserve_core.selection.search import Search
from olserve_core.selection.subspace import Regression, Space

_SLACK = 1 + 1e-8
"""Limits are this much too generous, so that the search's rounding loses neither a winner nor a tie."""


@dataclass(frozen=True, order=True)
class Entry:
    """`key` is the RSS or the score, rounded so that equal fits tie, and the earlier terms win."""

    key: float
    size: int
    terms: tuple[int, ...]
    rss: float = field(compare=False)


class Leaderboard:
    """Holds the `top` subsets of each size for `all_subsets`, and the `top` by score for `best_subset`."""

    def __init__(self, search: Search, space: Space, scoring: Scoring) -> None:
        self._search = search
        self._space = space
        self._scoring = scoring
        self._by_size = search.strategy.method == "all_subsets"
        self._lists: dict[int, list[Entry]] = defaultdict(list)
        self._seen: set[bytes] = set()
        kept = space.regress(np.flatnonzero(search.keep))
        largest = max(min(search.largest(scoring.n), space.full.rank - search.intercept), kept.size)
        self._sizes = np.arange(largest + 1)
        self.limits = np.where(self._sizes < kept.size, 0, max(kept.rss, scoring.floor * 2) * _SLACK)
        self.offer(search.keep, kept.size, 0)

    def entries(self) -> list[Entry]:
        """By size, the model with no terms is listed only for want of any other."""
        entries = [entry for key in sorted(self._lists) for entry in self._lists[key]]
        return [entry for entry in entries if entry.terms or not self._by_size] or entries

    def offer(self, inside: np.ndarray, size: int, rough_rss: float) -> None:
        """Refit a subset that may deserve a place, and enter it if it does."""
        if size >= len(self.limits) or rough_rss >= self.limits[size] or inside.tobytes() in self._seen:
            return
        self._seen.add(inside.tobytes())
        terms = np.flatnonzero(inside)
        fit = self._space.regress(terms)
        if fit.size >= len(self.limits) or self._has_redundant_term(inside, fit):
            return
        rounded = float(f"{max(fit.rss, self._scoring.floor):.9e}")
        key = rounded if self._by_size else score(self._scoring, rounded, fit.size)
        entries = self._lists[fit.size if self._by_size else 0]
        top = self._search.strategy.top
        insort(entries, Entry(key, fit.size, tuple(terms.tolist()), fit.rss))
        del entries[top:]
        if len(entries) == top:
            self._tighten_limits(entries[-1])

    def gap(self, ratio: float) -> float:
        """By how much a subset could outscore an entry that it would displace, if its RSS is at least `ratio`
        times the limit of its size."""
        worst = self.entries()[-1]
        gaps = [0.0]
        for size in np.flatnonzero(self.limits).tolist():
            rival = (self.limits[size], size) if self._by_size else (worst.rss, worst.size)
            least = max(ratio * self.limits[size], self._space.full.rss)
            gaps.append(score(self._scoring, *rival) - score(self._scoring, least, size))
        return max(gaps)

    def _tighten_limits(self, last: Entry) -> None:
        """A newcomer must beat the last of a full list."""
        if self._by_size:
            self.limits[last.size] = last.key * _SLACK
        else:
            self.limits = np.minimum(self.limits, rss_for(self._scoring, last.key, self._sizes) * _SLACK)
        self.limits[self.limits < self._scoring.floor * _SLACK**2] = 0  # nothing beats a perfect fit

    def _has_redundant_term(self, inside: np.ndarray, fit: Regression) -> bool:
        """Whether a term could go and lose no rank, which makes this another subset in disguise."""
        aliased = fit.factor.diagonal() == 0
        if not aliased.any():
            return False
        margins = self._search.margins
        widths = np.diff(self._space.edges)[inside]
        removable = ~self._search.keep
        removable[margins[inside[margins[:, 0]], 1]] = False
        null_vectors = solve_triangular(fit.factor + np.diag(aliased), np.eye(len(aliased))[:, aliased])
        return any(
            free and np.abs(part).max() > 1e-6 and np.linalg.matrix_rank(part, 1e-6) == len(part)
            for free, part in zip(removable[inside], np.split(null_vectors, np.cumsum(widths)))
        )
