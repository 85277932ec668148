"""From a reference to a compiled model with no database read, and from fields to predictions."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

from starlette.concurrency import run_in_threadpool

from olserve import metrics
from olserve.context import Context
from olserve.errors import NotFound, Unavailable
from olserve.models.store import ModelCache
from olserve.predictions.decoding import Records
from olserve.predictions.schemas import MAX_EXPLAINED_VALUES, MAX_ROWS, MAX_VALUES, ServedModel, too_many_rows
from olserve.storage.resources import resolve
from olserve_core import Model
from olserve_core.prediction.results import Options, Predictions

_MOST_REFERENCES = 50_000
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
        result = predictor.predict(cells, options, _most_reduced_fits(len(model.gram.shift)))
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
    width = len(model.gram.shift)
    plain = n_rows <= _FEW_ROWS or not (options.explain or model.predictor.reduces(options))
    return plain and width <= _QUICK_WIDTH and n_rows * width <= _QUICK_CELLS


class Directory:
    """References, as they were last resolved. While the database is down, those answers stand."""

    def __init__(self, context: Context) -> None:
        self._db, self._models = context.db, context.shared(ModelCache)
        self._served: dict[str, Served] = {}

    async def find(self, ref: str) -> tuple[Served, Model]:
        served, generation = self._served.get(ref), self._db.generation
        if served and served.generation == generation and (model := self._models.peek(served.identity.id)):
            return served, model
        try:
            return await run_in_threadpool(self._load, ref, generation)
        except NotFound:
            self._served.pop(ref, None)
            raise
        except Unavailable:
            if served and (model := self._models.peek(served.identity.id)):
                self._served[ref] = replace(served, generation=generation)
                return served, model
            raise

    def _load(self, ref: str, generation: int) -> tuple[Served, Model]:
        resource = resolve(self._db, "model", ref)
        model = self._models.open(resource)
        predictor = model.predictor
        predictor.predict(predictor.reader.rows([{}]), Options())  # loads the kernels off the event loop
        identity = ServedModel(resource.id, resource.name, resource.version)
        served = Served(generation, identity, resource.ref, metrics.ROWS.labels(resource.ref))
        if len(self._served) > _MOST_REFERENCES:
            self._served.clear()
        self._served |= dict.fromkeys((ref, resource.id, resource.ref), served)
        return served, model
