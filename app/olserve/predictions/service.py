"""From fields to predictions."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

from olserve import metrics
from olserve.predictions.decoding import Records
from olserve.predictions.schemas import MAX_EXPLAINED_VALUES, MAX_ROWS, MAX_VALUES, ServedModel, too_many_rows
from olserve_core import Model
from olserve_core.results import Options, Predictions

_QUICK_CELLS = 50_000
_QUICK_WIDTH = 400
_FEW_ROWS = 4

Fields = list[dict[str, object]] | dict[str, list[object]] | Records
"""Rows, or a dict of columns."""


@dataclass(frozen=True, slots=True)
class Served:
    """What a reference meant at one `generation` of the database."""

    generation: int
    identity: ServedModel
    label: str
    rows_counter: metrics.Counter

    def predict(self, model: Model, options: Options, fields: Fields) -> Predictions:
        n_rows, predictor = count_rows(fields), model.predictor
        if n_rows > MAX_ROWS:
            raise too_many_rows()
        most_values = MAX_EXPLAINED_VALUES if options.explain else MAX_VALUES
        if n_rows * predictor.n_inputs > most_values:
            raise too_many_rows(most_values // predictor.n_inputs)
        if isinstance(fields, Records):
            cells = predictor.reader.fields(n_rows, fields.values, fields.as_sent)
        else:
            cells = (
                predictor.reader.columns(fields)
                if isinstance(fields, dict)
                else predictor.reader.rows(fields)
            )
        result = predictor.predict(cells, options, _most_reduced_fits(model.n_narrow))
        self.rows_counter.inc(n_rows)
        if result.errors or result.warnings:
            warnings = (
                notice
                for row, notices in result.warnings.items()
                if row not in result.errors
                for notice in notices
            )
            for counter, notices in (
                (metrics.ROW_ERRORS, result.errors.values()),
                (metrics.ROW_WARNINGS, warnings),
            ):
                for code, count in Counter(notice.code for notice in notices).items():
                    counter.labels(self.label, code).inc(count)
        return result


@cache
def _most_reduced_fits(width: int) -> int:
    """Some seconds' worth, as a request cannot be cancelled."""
    return max(20, min(20_000, 10**11 // width**3))


def count_rows(fields: Fields) -> int:
    return max(map(len, fields.values()), default=0) if isinstance(fields, dict) else len(fields)


def is_quick(model: Model, options: Options, n_rows: int) -> bool:
    """Whether the event loop can afford it. A row may need a reduced fit of its own, or an explanation."""
    width = model.n_narrow
    plain = n_rows <= _FEW_ROWS or not (options.explain or model.predictor.reduces(options))
    return plain and width <= _QUICK_WIDTH and n_rows * width <= _QUICK_CELLS
