"""A price model's fit compiled for pricing: its similarity, its spread, and the date that it assumes."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.estimators import Fit
from olserve_core.estimators.estimator import Terms
from olserve_core.formula import Call, Name
from olserve_core.model import FittedModel
from olserve_core.moments import Root
from olserve_core.prediction.cells import ABSENT
from olserve_core.prediction.scorer import FLAGS, LINEAR, NEGATIVE, UNKNOWN, UPPER, Scorer

_HARDLY_MATTERS = 0.002
"""A column with a smaller share of the importance is never out of range."""
_DAYS_AHEAD = 366
_SPREAD = 4
"""The row of a result that has the log of the spread. The similarities' projections follow it."""
_MOST_LOG_SPREAD = 2.0


def calls_to(function: str, layout: Layout) -> dict[TermColumns, list[int]]:
    """The terms that apply a function to bare columns, each with those columns' feeds."""
    feeds = {feed.column: number for number, feed in enumerate(layout.program.feeds) if not feed.test}
    found = {}
    for term in layout.terms:
        match term.term.variables:
            case [Call(arguments=given) as call] if call.function == function:
                if given and all(isinstance(node, Name) for node in given):
                    found[term] = [feeds[node.columns[0]] for node in given]
    return found


class PriceScorer(Scorer):
    """After the coefficients, its matrix has those of the spread, and each similarity's projection."""

    def __init__(self, model: FittedModel, layout: Layout, terms: Terms, fit: Fit, floor: float) -> None:
        super().__init__(model, layout, terms, fit, -np.inf)
        inputs = model.blueprint.learned.inputs
        projections = [each.projection for each in fit.similarities]
        self._matrix = np.column_stack([self._matrix, _spread(model, terms, fit), *projections])
        edges = list(accumulate((each.shape[1] for each in projections), initial=_SPREAD + 1))
        self._projected = [slice(*pair) for pair in pairwise(edges)]
        self._n_results = edges[-1]
        self._floor = floor
        self._with_fit = partial(PriceScorer, model, layout, terms, floor=floor)
        self._places = [term.inputs for term in calls_to("place", layout)]
        self._latest = {
            feed: inputs[term.inputs[0]].high for term, (feed,) in calls_to("timeline", layout).items()
        }
        importance = model.estimate.pricing.importance if model.estimate.pricing else {}
        for bounds, feed in zip(self.ranges, layout.program.feeds):
            is_place = any(feed.column in place for place in self._places)
            if importance.get(feed.column, 1) < _HARDLY_MATTERS and not is_place:
                bounds[:2] = np.nan
            elif inputs[feed.column].type == "date":
                bounds[1] += _DAYS_AHEAD

    def score(self, feeds: np.ndarray, multiple: float, noise: float) -> tuple[np.ndarray, int]:
        out, n_flagged = (self if multiple else self._without_root)._score(feeds, multiple, noise)
        return out[:_SPREAD], n_flagged

    def score_with_scales(self, feeds: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
        """Also gives what each row's errors are in proportion to: its spread, times √(1 + leverage)."""
        mean_weight = self.fit.moments.total_weight / self.fit.moments.n
        noise = self.sigma**2 / mean_weight
        out, n_flagged = self._score(feeds, 1.0, noise)
        novelty = (out[UPPER] - out[LINEAR]) / noise**0.5
        spread = np.exp(out[_SPREAD].clip(-_MOST_LOG_SPREAD, _MOST_LOG_SPREAD))
        return out[:_SPREAD], n_flagged, novelty * spread

    @cached_property
    def explained(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._owners))

    def contributions(self, feeds: np.ndarray) -> np.ndarray:
        matrix, at_mean, shares = self._explaining
        out, _ = self._run(self._dated(feeds), matrix, self._first_without_interval, (0.0, 0.0, 0.0), shares)
        parts = [*(out[self._n_results :] - at_mean[:, None]), self._similar(out)]
        result = np.zeros((len(feeds), len(self.explained)))
        for owner, part in zip(self._owners, parts):
            result[:, self.explained.index(owner)] += part
        return result

    @cached_property
    def _without_root(self) -> PriceScorer:
        """For values alone. Its matrix is narrow enough to stay in cache."""
        return self._with_fit(replace(self.fit, root=Root(self.fit.root.matrix[:, :0])))

    @cached_property
    def _owners(self) -> list[str]:
        """What each input's effect, and then any similarity, is called in an explanation."""
        located = {name for place in self._places for name in place}
        names = ["location" if name in located else name for name in self.inputs]
        return names + ["combination"] * bool(self._projected)

    def _score(self, feeds: np.ndarray, multiple: float, noise: float) -> tuple[np.ndarray, int]:
        dated = self._dated(feeds)
        out, n_flagged = super().score(dated, multiple, noise)
        out[LINEAR:FLAGS] += self._similar(out)
        if dated is not feeds or self._floor > -np.inf:
            is_undated = (feeds[:, list(self._latest)] == ABSENT).any(axis=1)
            out[FLAGS] = (
                out[FLAGS].astype(int) | UNKNOWN * is_undated | NEGATIVE * (out[LINEAR] < self._floor)
            )
            n_flagged = int(np.count_nonzero(out[FLAGS]))
        return out, n_flagged

    def _similar(self, out: np.ndarray) -> np.ndarray | float:
        with np.errstate(all="ignore"):  # a row with an unknown field has no position
            return sum(each.at(out[rows].T) for each, rows in zip(self.fit.similarities, self._projected))

    def _dated(self, feeds: np.ndarray) -> np.ndarray:
        """With the latest date of training in each row that has none."""
        for feed, latest in self._latest.items():
            if (is_undated := feeds[:, feed] == ABSENT).any():
                feeds = feeds.copy()
                feeds[is_undated, feed] = latest
        return feeds


def _spread(model: FittedModel, terms: Terms, fit: Fit) -> np.ndarray:
    """The spread's coefficients. In a reduced fit, the terms that remain stand in for the lost ones."""
    if model.calibration is None or model.calibration.spread is None:
        return np.zeros(model.layout.width)
    lost = model.calibration.spread.coefficients.copy()
    lost[model.layout.columns_of(terms)] = 0
    root = fit.root.matrix
    return model.calibration.spread.coefficients - lost + root @ (root.T @ fit.moments.times(lost))
