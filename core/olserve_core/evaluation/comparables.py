"""The training rows most like a given one, in the ways that matter to its price."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from olserve_core.design.factors import label_of
from olserve_core.errors import InputError, Notice, listing
from olserve_core.evaluation.evaluating import actual_responses
from olserve_core.limits import MAX_COMPARABLES
from olserve_core.metrics import defined
from olserve_core.prediction.cells import FieldReader, cell_at
from olserve_core.prediction.domains import divisor_inputs, domains_of
from olserve_core.prediction.extras import Extra
from olserve_core.prediction.model import Model
from olserve_core.prediction.results import Options, Predictions
from olserve_core.prediction.typical import Effect, effects_at, on_model_scale, typical_row
from olserve_core.table import Column, Data, Table, as_table

_SHORTLIST = 2000
"""Rows that are nearest by the other columns, and have their lists and words compared."""
_UNLIKE = 2
"""In standard deviations of a column's effect: between a value and none, or lists that share nothing."""

type Form = Mapping[str, object]


@dataclass(frozen=True)
class Comparable:
    """`row` counts the dataset's rows from 1. `adjusted` is `actual`, moved by the model to the given row."""

    row: int
    distance: float
    actual: float
    adjusted: float | None


@dataclass(frozen=True)
class Comparables:
    """`value` is the given row's own price, unless it has too few fields for one."""

    value: float | None
    items: tuple[Comparable, ...]
    warnings: tuple[Notice, ...]


def comparables(model: Model, data: Data, row: Form, limit: int = 5) -> Comparables:
    """Nearest first, given the dataset that the model was fitted on. The row may lack fields."""
    return Listings(model, data).nearest(row, limit)


class Listings:
    """A model's training rows, ready to be searched many times."""

    def __init__(self, model: Model, data: Data) -> None:
        self._model = model
        self._table = as_table(data)
        design = model.design(self._table)
        self._response = np.full(self._table.n_rows, np.nan)
        self._response[design.rows] = design.response()
        self._n_rows = len(design)
        self._domains = domains_of(model)
        self._typical = typical_row(model, self._domains)
        self._effects = lru_cache(64)(self._measure_effects)

    def nearest(self, row: Form, limit: int = 5) -> Comparables:
        if not 1 <= limit <= MAX_COMPARABLES:
            raise InputError("invalid_request", f"limit is from 1 to {MAX_COMPARABLES}.")
        form, priced = self._read(row)
        given = frozenset(form.keys() & self._typical)
        effects = self._effects(given, is_enough=not priced.errors)
        rows, distances = self._search(form, effects, min(limit, self._n_rows))
        found = self._table.take(rows)
        actual = actual_responses(self._model, found).tolist()
        adjusted = self._adjusted(form, found, self._response[rows], is_enough=not priced.errors)
        items = map(Comparable, (rows + 1).tolist(), distances.tolist(), actual, map(defined, adjusted))
        warnings = (*priced.errors.values(), *priced.warnings.get(0, ()))
        return Comparables(defined(priced.value[0]), tuple(items), warnings)

    def _predict(self, rows: Sequence[Form]) -> Predictions:
        predictor = self._model.predictor
        return predictor.predict(predictor.reader.rows(rows), Options(unknown="reduce"))

    def _read(self, row: Form) -> tuple[dict[str, object], Predictions]:
        """The fields that count, and their price. Nulls count only in a row that is priced whole."""
        priced = self._predict([row])
        if priced.errors or any(each.code == "reduced" for each in priced.warnings.get(0, ())):
            row = {name: value for name, value in row.items() if value is not None}
            priced = self._predict([row])
        inputs = self._model.layout.inputs
        if row.keys().isdisjoint(inputs):
            message = f"The row needs a field that the model reads: {listing(inputs, 10) or 'it reads none'}."
            raise InputError("missing_field", message)
        error = priced.errors.get(0)
        if error and ("misspelling" in error.message or self._predict([{**self._typical, **row}]).errors):
            raise InputError(error.code, error.message)
        return {name: value for name, value in row.items() if name in self._table}, priced

    def _measure_effects(self, given: frozenset[str], is_enough: bool) -> list[Effect]:
        """In the fit of the given fields alone, where a district stands in for the coordinates."""
        domains = [domain for domain in self._domains if domain.column in given]
        if len(domains) == len(self._domains) or not is_enough:
            return effects_at(self._model, self._typical, domains)
        return effects_at(self._model, {name: self._typical[name] for name in given}, domains, "reduce")

    def _search(self, form: Form, effects: list[Effect], limit: int) -> tuple[np.ndarray, np.ndarray]:
        distances = np.where(np.isnan(self._response), np.inf, 0)
        tested = []
        for effect in effects:
            known, name = effect.domain.known, effect.domain.column
            if known.type == "text" and known.levels is None:
                tested.append(effect)
            else:
                gaps = _level_gaps if effect.domain.n_levels else _quantity_gaps
                distances += gaps(effect, FieldReader(known), form[name], self._table[name])
        rows = _least(distances, min(_SHORTLIST, self._n_rows) if tested else limit)
        distances = distances[rows]
        for effect in tested:
            distances += self._flag_gaps(effect, form, rows)
        nearest = _least(distances, limit)
        return rows[nearest], distances[nearest]

    def _flag_gaps(self, effect: Effect, form: Form, rows: np.ndarray) -> np.ndarray:
        """By the share of the items or words in either row that are not in both."""
        name, reader = effect.domain.column, self._model.predictor.reader
        feeds = self._model.layout.program.feeds
        flags = [number for number, feed in enumerate(feeds) if feed.column == name]
        own = np.nan_to_num(reader.rows([{name: form[name]}]).feeds[:, flags])
        column = Table([name], len(rows), lambda name: self._table[name].take(rows))
        theirs = np.nan_to_num(reader.table(column).feeds[:, flags])
        in_either = np.maximum(own, theirs).sum(axis=1)
        return _UNLIKE * effect.sd * np.abs(own - theirs).sum(axis=1) / np.maximum(in_either, 1)

    def _adjusted(self, form: Form, found: Table, response: np.ndarray, is_enough: bool) -> np.ndarray:
        """Only the form's fields are adjusted for. If they are too few to price, a listing lends the rest."""
        names = [*form, *(divisor_inputs(self._model) if is_enough else self._typical)]
        theirs = [{name: cell_at(found[name], row) for name in names} for row in range(found.n_rows)]
        before = on_model_scale(self._predict(theirs))
        moved = [{**each, **form} for each in theirs]
        after = on_model_scale(self._predict(moved))
        inverse = self._model.inverse
        if inverse.divisor:
            _, factors = Extra(inverse.divisor)(self._model.predictor.reader.rows(moved))
            inverse = inverse.given(factors.prod(axis=0))
        with np.errstate(all="ignore"):
            adjusted = inverse(response + (after - before))
        actual = actual_responses(self._model, found)
        return np.where(np.isclose(adjusted, actual, rtol=1e-13, atol=0), actual, adjusted)


def _quantity_gaps(effect: Effect, reader: FieldReader, cell: object, column: Column) -> np.ndarray:
    """A standard deviation of the column counts as one of its effect."""
    value = reader.read(cell)
    if np.isnan(value):
        return _UNLIKE * effect.sd * ~column.missing()
    draws = np.array([*map(reader.read, effect.domain.draws)])
    weights = effect.domain.weights
    spread = np.average(np.square(draws - np.average(draws, weights=weights)), weights=weights) ** 0.5
    gaps = column.values - value
    np.abs(gaps, out=gaps)
    gaps *= effect.sd / spread if spread else 0
    gaps[~np.isfinite(gaps)] = _UNLIKE * effect.sd
    return gaps


def _level_gaps(effect: Effect, reader: FieldReader, cell: object, column: Column) -> np.ndarray:
    """Another level is a standard deviation of the effect away, and further by the gap in their prices."""
    known, value = reader.known, reader.read(cell)
    deviations = dict(zip(effect.domain.labels, effect.deviations.tolist()))
    if np.isnan(value):
        return _UNLIKE * effect.sd * ~column.missing()
    if known.levels is None:
        own = deviations.get(label_of(value, known.type), 0)
        gaps = np.full(len(column.values), effect.sd + abs(own))
        for draw, deviation in zip(effect.domain.draws, deviations.values()):
            gaps[column.values == reader.read(draw)] = effect.sd + abs(deviation - own)
        gaps[column.values == value] = 0
        return gaps
    level = known.levels[int(value)] if value < len(known.levels) else None
    own = deviations.get(level or "", 0)
    by_code = np.append(np.full(len(column.levels), effect.sd + abs(own)), _UNLIKE * effect.sd)
    for label, deviation in deviations.items():
        by_code[bisect_left(column.levels, label)] = effect.sd + abs(deviation - own)
    if level is not None:
        by_code[bisect_left(column.levels, level)] = 0
    return by_code[column.values]


def _least(values: np.ndarray, n: int) -> np.ndarray:
    """Where the n least are, in order. The earlier wins a tie."""
    (near,) = np.nonzero(values <= np.partition(values, n - 1)[n - 1])
    return near[np.argsort(values[near], kind="stable")[:n]]
