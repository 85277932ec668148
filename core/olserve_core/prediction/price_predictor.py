"""Pricing listings: nulls that mean "not given", impossible coordinates, and intervals that follow a row."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from olserve_core.design import TermColumns
from olserve_core.design.factors import label_of
from olserve_core.design.ramps import off_the_globe
from olserve_core.errors import Notice
from olserve_core.estimators import Fit
from olserve_core.formula import Role
from olserve_core.model import FittedModel
from olserve_core.prediction.cells import ABSENT, Cells
from olserve_core.prediction.predictor import LEAST_EXPLAINED_SHARE, Predictor
from olserve_core.prediction.price_scorer import PriceScorer, calls_to
from olserve_core.prediction.results import Options, Predictions, Reduced
from olserve_core.prediction.scorer import FLAGS, LINEAR, LOWER, Scorer
from olserve_core.prediction.unknowns import Gap

_IMPOSSIBLE = Notice(
    "out_of_range",
    "The coordinates are impossible: they are off the globe, or both 0. The row is priced without them.",
)
_UNKNOWN_GROUND = 0.5
"""The share of the variance of location between a factor's levels that coordinates miss in a new level."""


class PricePredictor(Predictor):
    _scorer_type = PriceScorer
    _fewest_cached = 24

    def __init__(self, model: FittedModel) -> None:
        super().__init__(model)
        assert model.estimate.pricing
        feeds, inputs = model.layout.program.feeds, model.blueprint.learned.inputs
        self._default_unknown = "reduce"
        self._timelines = calls_to("timeline", model.layout)
        self._places = calls_to("place", model.layout)
        self._most_missing = model.estimate.pricing.most_missing
        self._is_time = np.isin(range(len(feeds)), list(self._timelines.values()))
        # What a null in each feed counts for: 1 in a column's first, and too much if training had none.
        self._null_counts = np.zeros(len(feeds))
        self._null_counts[np.unique([feed.column for feed in feeds], return_index=True)[1]] = 1
        self._null_counts[[not inputs[feed.column].missing_share for feed in feeds]] = self._most_missing + 1
        self._null_counts[self._is_time] = 0

    def predict(self, cells: Cells, options: Options, most_fits: int | None = None) -> Predictions:
        if not self.reduces(options):
            return super().predict(cells, options, most_fits)
        feeds, impossible = self._without_unset(cells.feeds), []
        for lat, lon in self._places.values():
            by_feed = feeds[0] if len(feeds) == 1 else feeds.T  # scalars are several times as quick
            if (is_off := off_the_globe(by_feed[lat], by_feed[lon])).any():
                (rows,) = (is_off & np.isfinite(feeds[:, lat] + feeds[:, lon])).nonzero()
                feeds = feeds.copy()
                feeds[rows, lat] = feeds[rows, lon] = ABSENT
                impossible += rows.tolist()
        result = super().predict(
            cells if feeds is cells.feeds else replace(cells, feeds=feeds), options, most_fits
        )
        for row in impossible:
            result.warnings.setdefault(row, []).append(_IMPOSSIBLE)
        return result

    def _without_unset(self, feeds: np.ndarray) -> np.ndarray:
        """A row's nulls are absent if it has one where training never did, or more than any row had."""
        nulls = np.isnan(feeds)
        if not nulls.any():
            return feeds
        is_unset = nulls @ self._null_counts > self._most_missing
        if not (self._timelines or is_unset.any()):
            return feeds
        return np.where(nulls & (is_unset[:, None] | self._is_time), ABSENT, feeds)

    def _lost(self, gap: Gap) -> frozenset[str]:
        return super()._lost(gap) - {term.label for term in self._timelines if term.inputs[0] in gap.absent}

    def _notice(self, gap: Gap) -> Reduced:
        notice = super()._notice(gap)
        for name in (term.inputs[0] for term in self._timelines if term.inputs[0] in gap.absent):
            latest = label_of(self._model.blueprint.learned.inputs[name].high or 0.0, "date")
            notice = replace(
                notice, message=f"{notice.message} The price is as of {latest}, the latest {name}."
            )
        return notice

    def _keeps_enough(self, fit: Fit) -> bool:
        return fit.ess >= LEAST_EXPLAINED_SHARE * self._model.estimate.ess or self._model.estimate.ess <= 0

    def _score(
        self, scorer: Scorer, feeds: np.ndarray, options: Options, weights: np.ndarray | None
    ) -> tuple[np.ndarray, int]:
        calibration = self._model.calibration
        if not (options.interval == "calibrated" and calibration and isinstance(scorer, PriceScorer)):
            return super()._score(scorer, feeds, options, weights)
        out, n_flagged, scales = scorer.score_with_scales(feeds)
        if scorer is not self._full:
            scales = np.sqrt(scales**2 + self._added_variance(scorer.fit))
        out[LOWER:FLAGS] = out[LINEAR] + scales * calibration.margins(out[LINEAR], options.level, weights)
        return out, n_flagged

    def _widening(self, scorer: Scorer) -> float:
        return (1 + self._added_variance(scorer.fit)) ** 0.5

    def _added_variance(self, fit: Fit) -> float:
        """What a reduced fit's lost terms explained, as a share of the full fit's out-of-fold variance."""
        full, calibration = self._model.estimate, self._model.calibration
        variance = calibration.spread.variance if calibration and calibration.spread else full.sigma**2
        return (fit.rss - full.rss) / full.moments.total_weight / (variance or 1)

    def _level_variances(self, scorer: Scorer) -> dict[str, float]:
        """Beside coordinates a district has little variance, yet the surface is not known in a new one."""
        variances = super()._level_variances(scorer)
        if any(term in self._places for term in scorer.terms):
            return {label: each + self._ground_variances[label] for label, each in variances.items()}
        return variances

    @cached_property
    def _ground_variances(self) -> dict[str, float]:
        fit = self._model.estimate
        columns = [column for term in self._places for column in term.columns]
        sums = fit.moments.matrix()[:, columns] @ fit.coefficients[columns]
        totals = fit.moments.matrix()[0]

        def between(term: TermColumns) -> float:
            means = sums[term.columns] / totals[term.columns] - sums[0] / totals[0]
            return _UNKNOWN_GROUND * float(np.average(means**2, weights=totals[term.columns]))

        return {term.label: between(term) for term in self._layout.terms_in(Role.RANDOM)}
