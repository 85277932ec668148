"""A model compiled for pricing rows."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from olserve_core.design import Layout, TermColumns
from olserve_core.design.factors import label_of
from olserve_core.design.layout import predictor_layout
from olserve_core.design.response import Inverse
from olserve_core.errors import InputError, Notice, listing
from olserve_core.estimators import Fit
from olserve_core.estimators.estimator import Terms
from olserve_core.estimators.pooling import Pooling, pooled_factors
from olserve_core.formula import Role
from olserve_core.model import FittedModel
from olserve_core.model.summary import t_quantile, variance_components
from olserve_core.moments import solve
from olserve_core.prediction import scorer as flags
from olserve_core.prediction.cells import Cells, Reader
from olserve_core.prediction.explanation import explain
from olserve_core.prediction.extras import Extras
from olserve_core.prediction.results import Explanation, Options, Predictions, Reduced
from olserve_core.prediction.scorer import FLAGS, LINEAR, LOWER, UPPER, Scorer
from olserve_core.prediction.unknowns import Fault, Gap, Inspector
from olserve_core.prediction.unseen import UnseenWarnings, with_levels

LEAST_EXPLAINED_SHARE = 0.25
_MOST_SUGGESTED = 6
_REDUCED_CACHE_BYTES = 32 << 20

_t_quantile = lru_cache(1024)(t_quantile)
_USE_REDUCE = 'Send a known value, or "unknown": "reduce" to price the row without it.'
_TOO_LITTLE = "Without that, the model keeps under a quarter of what it explains, so the row is not priced."
_HIGH_LEVERAGE = Notice(
    "out_of_range", "Each value is in range, but training had no such combination of them."
)
_NOT_ESTIMABLE = Notice(
    "not_estimable",
    "The row breaks a relation that held in all training rows (see the aliased coefficients), "
    "so its value is arbitrary.",
)
_NEGATIVE = Notice("negative_prediction", "The value is negative, and no training response was.")
_NO_INTERVAL = Notice("undefined_interval", "The interval is unbounded, or the model's errors are undefined.")
_NO_VALUE = Notice(
    "out_of_domain", "The row is so far out that the response's transform gives no value for it."
)


class Predictor:
    _scorer_type = Scorer
    _fewest_cached = 1

    def __init__(self, model: FittedModel) -> None:
        self.reader = Reader(model.layout.program, model.blueprint.learned.inputs)
        self._extras = Extras(model)
        self.fields = tuple(dict.fromkeys((*self.reader.inputs, *self._extras.inputs)))
        """All that is read of a row."""
        self._model = model
        self._layout = model.layout
        self._inverse = model.inverse
        self._inspector = Inspector(model.layout, model.dataset_columns, model.common_values)
        self._unseen = UnseenWarnings(model)
        self._full = self._scorer(model.layout, model.layout.terms, model.estimate)
        self.n_inputs = len(self._full.inputs)
        n_cached = _REDUCED_CACHE_BYTES // self._full.n_bytes + self._fewest_cached
        self._reduced = lru_cache(min(n_cached, 1024))(self._reduce)
        self._remedy = lru_cache(1024)(self._find_remedy)
        self._default_unknown = "reduce" if model.recipe.automatic else "error"

    def reduces(self, options: Options) -> bool:
        return (options.unknown or self._default_unknown) == "reduce"

    def predict(self, cells: Cells, options: Options, most_fits: int | None = None) -> Predictions:
        """Rows that need more than `most_fits` different reduced fits are refused together."""
        if not 0 < options.level < 1:
            raise InputError("invalid_request", "level must be between 0 and 1, such as 0.95.")
        if options.interval == "calibrated" and self._model.calibration is None:
            message = 'This model has no calibrated intervals. Fit it again with "calibrate": true.'
            raise InputError("not_calibrated", message)
        errors: dict[int, Notice] = {}
        is_for_a_row = options.interval in ("prediction", "calibrated")
        weights = self._extras.weights(cells, errors) if is_for_a_row else None
        out, n_flagged = self._score(self._full, cells.feeds, options, weights)
        result = Predictions(out[LINEAR], errors=errors)
        divisors = self._extras.divisors(cells, result)
        if options.interval != "none":
            result.lower, result.upper = out[LOWER], out[UPPER]
        spread: float | np.ndarray = 1.0
        if n_flagged or options.explain or errors:
            spread = self._review(cells, options, out, result, most_fits, weights, divisors)
        self._extras.warn_outside_where(cells, result)
        if options.interval == "prediction":
            self._extras.warn_unit_weight(weights, result)
        self._unseen.add(cells, result)
        if self._inverse.steps:
            self._to_units(out, spread, divisors, result)
        elif result.upper is not None and (n_flagged or weights is not None):
            self._note_undefined(out, result)
        return result

    def by_scorer(self, feeds: np.ndarray, options: Options) -> Iterator[tuple[Scorer, np.ndarray]]:
        """The feeds of the rows that can be priced, grouped with the fits that would price them."""
        unknown = self._full.score(feeds, 0.0, 0.0)[0][FLAGS].astype(np.int8) & flags.UNKNOWN > 0
        if not unknown.all():
            yield self._full, feeds[~unknown]
        for gap, rows in self._inspector.group(feeds, unknown.nonzero()[0], None):
            if scorer := self._scorer_for(gap, self.reduces(options)):
                yield scorer, feeds[rows]

    def _score(
        self, scorer: Scorer, feeds: np.ndarray, options: Options, weights: np.ndarray | None
    ) -> tuple[np.ndarray, int]:
        if options.interval in ("confidence", "prediction"):
            multiple = float(_t_quantile(options.level, scorer.fit.df_test))
            if options.interval == "prediction" and weights is None:
                return scorer.score(feeds, multiple, scorer.sigma**2)
            if weights is not None:
                out, n_flagged = scorer.score(feeds, multiple, 0.0)
                with np.errstate(all="ignore"):
                    noise = multiple * scorer.sigma / np.sqrt(np.where(np.isnan(weights), 1, weights))
                    out[LOWER:FLAGS] = out[LINEAR] + np.hypot(out[UPPER] - out[LINEAR], noise) * [[-1], [1]]
                return out, n_flagged
            return scorer.score(feeds, np.nan if scorer.fit.is_biased else multiple, 0.0)
        out, n_flagged = scorer.score(feeds, 0.0, 0.0)
        if options.interval == "calibrated" and self._model.calibration:
            margins = self._model.calibration.margins(out[LINEAR], options.level, weights)
            out[LOWER:FLAGS] = out[LINEAR] + (
                margins if scorer is self._full else np.multiply(margins, self._widening(scorer))
            )
        return out, n_flagged

    def _review(
        self,
        cells: Cells,
        options: Options,
        out: np.ndarray,
        result: Predictions,
        most_fits: int | None,
        weights: np.ndarray | None,
        divisors: np.ndarray | None,
    ) -> np.ndarray:
        """Reduce or fail the rows with unknown fields, warn and explain. Gives each row's `_widening`."""
        spread, unknown = np.ones(len(cells.feeds)), out[FLAGS].astype(np.int8) & flags.UNKNOWN > 0
        reducing = self.reduces(options)
        groups = self._inspector.group(cells.feeds, unknown.nonzero()[0], most_fits if reducing else None)
        self._annotate(self._full, (~unknown).nonzero()[0], cells, options, out, result, divisors)
        for gap, rows in groups:
            scorer = self._scorer_for(gap, reducing)
            advice = (
                ""
                if scorer or not self._is_reducible(gap)
                else self._remedy(self._lost(gap), tuple(gap.faults))
                if reducing
                else _USE_REDUCE
            )
            for row in rows:
                if scorer is None or self._inspector.has_misspelling(gap, cells, row):
                    result.errors[row] = self._inspector.error(gap, cells, row, advice)
            if scorer is not None and (rows := [row for row in rows if row not in result.errors]):
                own = None if weights is None else weights[rows]
                out[:, rows], spread[rows] = self._score_gap(scorer, gap, cells.feeds[rows], options, own)
                notices = with_levels(self._notice(gap), gap.unseen_columns, cells, rows)
                for row, notice in zip(rows, notices):
                    result.warnings.setdefault(row, []).insert(0, notice)
                self._annotate(scorer, np.array(rows), cells, options, out, result, divisors)
        if result.errors:
            out[:, list(result.errors)] = np.nan
        return spread

    def _is_reducible(self, gap: Gap) -> bool:
        return gap.reducible and gap.lost.isdisjoint(offset.text for offset in self._layout.formula.offsets)

    def _scorer_for(self, gap: Gap, reducing: bool) -> Scorer | None:
        lost = self._lost(gap)
        if not self._is_reducible(gap) or (lost and not reducing):
            return None
        return self._reduced(lost, pooled_factors(self._layout, gap.lost) and gap.lost)

    def _lost(self, gap: Gap) -> frozenset[str]:
        return gap.lost_terms

    def _notice(self, gap: Gap) -> Reduced:
        unseen = tuple(name for name, fault in gap.faults.items() if fault == Fault.UNSEEN)
        absent = tuple(name for name, fault in gap.faults.items() if fault != Fault.UNSEEN)
        return Reduced("reduced", f"Priced by the fit without {gap.in_brief()}.", absent, unseen)

    def _find_remedy(self, lost: frozenset[str], unknown: tuple[str, ...]) -> str:
        """Why a row keeps too little, and the few fields that would be enough, by size of effect."""
        terms = [term for term in self._layout.terms if term.label in lost]
        terms.sort(key=lambda term: -self._model.estimate.effect_variance(term.columns))
        wanted: dict[str, None] = {}
        for term in terms[:_MOST_SUGGESTED]:
            wanted |= dict.fromkeys(name for name in term.inputs if name in unknown)
            left = frozenset(each.label for each in terms if set(each.inputs) & set(unknown) - wanted.keys())
            if self._reduced(left, frozenset()):
                return f"{_TOO_LITTLE} It would be enough to add {listing(wanted, len(wanted))}."
        return f"{_TOO_LITTLE} Start by adding {listing(wanted, len(wanted))}."

    def _level_variances(self, scorer: Scorer) -> dict[str, float]:
        return {each.term: each.sd**2 for each in variance_components(scorer.terms, scorer.fit)}

    def _score_gap(
        self, scorer: Scorer, gap: Gap, feeds: np.ndarray, options: Options, weights: np.ndarray | None
    ) -> tuple[np.ndarray, float | np.ndarray]:
        """Also gives the rows' `_widening`. An unseen level of a random factor adds its variance."""
        out, _ = self._score(scorer, feeds, options, weights)
        pooled = [term for term in scorer.terms if term.role == Role.RANDOM and term.term.key & gap.unseen]
        if not pooled:
            return out, self._widening(scorer)
        variances = self._level_variances(scorer)
        added = {term: variances[term.label] * self._slopes(term, feeds) ** 2 for term in pooled}
        total = sum(added.values(), np.zeros(len(feeds)))
        margins = out[LOWER:FLAGS] - out[LINEAR]
        with np.errstate(all="ignore"):
            if options.interval == "calibrated":  # folds that keep such groups whole have met the variance
                unmet = sum(
                    each for term, each in added.items() if self._model.recipe.group not in term.inputs
                )
                margins *= np.sqrt(1 + unmet / scorer.sigma**2)
            else:
                multiple = _t_quantile(options.level, scorer.fit.df_test)
                margins = np.sqrt(margins**2 + multiple**2 * total) * [[-1], [1]]
            out[LOWER:FLAGS] = out[LINEAR] + margins
            return out, self._widening(scorer) * np.sqrt(1 + total / scorer.sigma**2)

    def _slopes(self, term: TermColumns, feeds: np.ndarray) -> np.ndarray:
        """What a random term's effect is multiplied by in each row."""
        layout = self._layout
        return layout.program.execute(feeds)[layout.sparse[layout.sparse[:, 2] == term.columns.start, 0][0]]

    def _annotate(
        self,
        scorer: Scorer,
        rows: np.ndarray,
        cells: Cells,
        options: Options,
        out: np.ndarray,
        result: Predictions,
        divisors: np.ndarray | None,
    ) -> None:
        flagged = rows[out[FLAGS, rows] > 0]
        for row, bits in zip(flagged.tolist(), out[FLAGS, flagged].astype(int).tolist()):
            warnings = result.warnings.setdefault(row, [])
            if bits & flags.OUT_OF_RANGE:
                warnings.append(self._out_of_range(scorer, cells.feeds[row]))
            elif bits & flags.HIGH_LEVERAGE:
                warnings.append(_HIGH_LEVERAGE)
            warnings += [
                n
                for bit, n in ((flags.NOT_ESTIMABLE, _NOT_ESTIMABLE), (flags.NEGATIVE, _NEGATIVE))
                if bits & bit
            ]
        if options.explain and len(rows):
            own = None if divisors is None else divisors[rows]
            result.explanations.update(zip(rows.tolist(), self._explain(scorer, cells.feeds[rows], own)))

    def _explain(self, scorer: Scorer, feeds: np.ndarray, divisors: np.ndarray | None) -> list[Explanation]:
        """Where the response has a divisor, the base is the value of an average row that has this row's."""
        if divisors is None:
            return explain(scorer, self._inverse, feeds)
        inverses = (Inverse() if np.isnan(each) else self._inverse.given(each) for each in divisors.tolist())
        return [explain(scorer, inverse, row[None])[0] for inverse, row in zip(inverses, feeds)]

    def _out_of_range(self, scorer: Scorer, feeds: np.ndarray) -> Notice:
        parts = []
        for feed in ((feeds < scorer.ranges[:, 0]) | (feeds > scorer.ranges[:, 1])).nonzero()[0].tolist():
            name = self._layout.program.feeds[feed].column
            known = self._layout.blueprint.learned.inputs[name]
            value, low, high = (
                label_of(x or 0.0, known.type) for x in (feeds[feed].item(), known.low, known.high)
            )
            parts.append(f"{name} is {value} (training had {low} to {high})")
        return Notice("out_of_range", f"Outside the training range: {listing(parts)}.")

    def _to_units(
        self, out: np.ndarray, spread: float | np.ndarray, divisors: np.ndarray | None, result: Predictions
    ) -> None:
        """A row that has no divisor stays on the model's scale."""
        law, linear = self._model.residual_law, out[LINEAR]
        inverse = self._inverse.given(divisors)
        assert law is not None
        with np.errstate(all="ignore"):
            units = inverse(out[:FLAGS])
            result.mean = law.weights @ inverse(linear + law.nodes[:, None] * spread, clamp=False)
            if inverse.bounded:
                units[LINEAR, units[LINEAR] != inverse(linear, clamp=False)] = np.nan
        if divisors is not None:
            units = np.where(np.isnan(divisors), out[:FLAGS], units)
        result.value, result.linear = units[LINEAR], linear
        if result.upper is not None:
            result.lower, result.upper = (
                np.minimum(units[LOWER], units[UPPER]),
                np.maximum(units[LOWER], units[UPPER]),
            )
        if not np.isfinite(units).all():
            for row in np.flatnonzero(~np.isfinite(units[LINEAR])).tolist():
                result.errors.setdefault(row, _NO_VALUE)
                units[:, row] = linear[row] = result.mean[row] = np.nan
            if result.upper is not None:
                self._note_undefined(units, result)

    def _note_undefined(self, out: np.ndarray, result: Predictions) -> None:
        for row in np.flatnonzero(
            np.isfinite(out[LINEAR]) & ~np.isfinite(out[LOWER:FLAGS]).all(axis=0)
        ).tolist():
            result.warnings.setdefault(row, []).append(_NO_INTERVAL)

    def _widening(self, scorer: Scorer) -> float:
        """How much wider a reduced fit's residuals are than the full fit's."""
        return scorer.sigma / self._full.sigma if self._full.sigma > 0 else 1.0

    def _reduce(self, lost: frozenset[str], pooled: frozenset[str]) -> Scorer | None:
        """The fit without the terms of some labels, if it keeps enough.

        It keeps what their interactions hold apart from the `pooled` variables.
        """
        if not lost:
            return self._full
        layout = self._layout
        terms = [term for term in layout.terms if term.label not in lost]
        full = start = self._model.estimate
        if pooled and not full.pricing:
            pooling = Pooling.of(layout, pooled)
            start = pooling.rewritten(full)
            terms = pooling.joined(terms)
            layout = predictor_layout(layout.blueprint, pooled_factors(layout, pooled))
        if not terms:
            return None
        fit = self._model.estimator.reduce(start, terms)
        return self._scorer(layout, terms, fit) if self._keeps_enough(fit) else None

    def _keeps_enough(self, fit: Fit) -> bool:
        full = self._model.estimate
        total = solve(full.moments, self._layout.columns_of([])).rss
        return total - fit.squares_left >= LEAST_EXPLAINED_SHARE * (total - full.squares_left)

    def _scorer(self, layout: Layout, terms: Terms, fit: Fit) -> Scorer:
        response = self._layout.blueprint.learned.inputs.get(self._inverse.column or "")
        positive = response is not None and not self._inverse.steps and (response.low or 0) > 0
        return self._scorer_type(self._model, layout, terms, fit, 0 if positive else -np.inf)
