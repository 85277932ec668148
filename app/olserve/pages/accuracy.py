"""A model's errors, overall and by segment, from the most honest source that there is."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from olserve.context import Context
from olserve.models.store import open_model, training_data
from olserve.storage.resources import Resource
from olserve_core import OlserveError, evaluate
from olserve_core.results import Metrics, Segment
from olserve_core.serving import rows_where, spread_over
from olserve_core.table import as_table

_SAMPLE_ROWS = 5000
_CLOSE = 0.8
"""Training errors under this share of the held-out ones would mislead, even with a label."""


class Errors(msgspec.Struct):
    metrics: Metrics
    segments: Sequence[Segment] = ()
    is_held_out: bool = True
    validation: Resource | None = None


@dataclass(frozen=True)
class Accuracy:
    overall: Errors | None
    by_segment: Errors | None


def accuracy_of(own: Metrics | None, users: list[Resource], training: Errors | None) -> Accuracy:
    """The model's `own` cross-validated errors come first, then its newest validation, then training's."""
    validations = [
        msgspec.structs.replace(msgspec.json.decode(each.result, type=Errors), validation=each)
        for each in users
        if each.kind == "validation" and each.status == "succeeded"
    ]
    overall = Errors(own) if own else next(iter(validations), training)
    if overall and training and (training.metrics.mdape or 0) < _CLOSE * (overall.metrics.mdape or 0):
        training = None
    return Accuracy(
        overall, next((each for each in [*validations, training] if each and each.segments), None)
    )


def training_errors(context: Context, resource: Resource, by: tuple[str, ...]) -> Errors | None:
    model = open_model(context, resource)
    table = as_table(training_data(context, resource))
    rows = spread_over(rows_where(model.recipe.where, table), _SAMPLE_ROWS)
    try:
        found = evaluate(model, table.take(rows), by=by, unknown=None if model.recipe.automatic else "error")
    except OlserveError:  # such as a response that cannot be turned back into a column
        return None
    return Errors(found.metrics, found.segments, is_held_out=False)
