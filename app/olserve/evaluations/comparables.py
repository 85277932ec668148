"""Comparable listings from a stored model's training rows."""

from functools import lru_cache

import msgspec

from olserve.context import Context
from olserve.datasets.rows import as_json
from olserve.evaluations.schemas import ComparableListing, ComparablesRequest, ComparablesResult
from olserve.models.store import open_model, training_data
from olserve.storage.resources import Reference, resolve
from olserve_core.serving import Listings
from olserve_core.table import as_table

_KEPT_MODELS = 4


def find(context: Context, ref: str, request: ComparablesRequest) -> ComparablesResult:
    model = resolve(context.db, "model", ref)
    data = training_data(context, model)
    names = open_model(context, model).layout.inputs if request.columns is None else request.columns
    as_table(data).require(*names)
    found = context.shared(_Recent).open(model.id).nearest(request.row, request.limit)
    shown = data.select(list(dict.fromkeys(names))).take([item.row - 1 for item in found.items])
    values = msgspec.json.decode(as_json(shown)) if names else [{}] * len(found.items)
    items = [ComparableListing(**vars(item), values=own) for item, own in zip(found.items, values)]
    return ComparablesResult(
        model=Reference.to(model), value=found.value, items=items, warnings=list(found.warnings)
    )


def forget(context: Context) -> None:
    """Let go of the datasets behind recent searches, since they may have been deleted."""
    context.shared(_Recent).open.cache_clear()


class _Recent:
    """The last few models' listings, so that a search need not find the training rows again."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.open = lru_cache(_KEPT_MODELS)(self._listings)

    def _listings(self, model_id: str) -> Listings:
        model = resolve(self._context.db, "model", model_id)
        return Listings(open_model(self._context, model), training_data(self._context, model))
