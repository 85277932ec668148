"""Stored models: writing one, and keeping those in use compiled in memory."""

import threading
from collections import OrderedDict

import msgspec
import pyarrow as pa

from olserve.context import Context
from olserve.datasets.store import open_dataset
from olserve.models.schemas import ModelResult
from olserve.storage.catalog import Draft
from olserve.storage.parts import read_part
from olserve.storage.resources import Reference, Resource, resolve
from olserve_core import InputError, Model, dump_model, load_model

DOCUMENT = "model.json"
_BASE_BYTES, _BYTES_PER_CELL = 100_000, 64
"""A compiled model holds about eight square matrices as wide as its coefficients."""


class _Origin(msgspec.Struct):
    dataset: dict[str, str | int | None] | None


def model_draft(model: Model, dataset: Resource | None) -> Draft:
    recipe = model.recipe
    result = ModelResult(
        dataset=Reference.to(dataset) if dataset else None,
        where=recipe.where,
        weights=recipe.weights,
        group=recipe.group,
        covariance=recipe.covariance,
        level=recipe.level,
        calibrated=model.calibration is not None,
        **vars(model.summary),
    )
    return Draft(result, [(DOCUMENT, dump_model(model))], [dataset.id] if dataset else [])


def open_model(context: Context, resource: Resource) -> Model:
    return context.shared(ModelCache).open(resource)


def training_dataset(context: Context, model: Resource) -> Resource:
    origin = msgspec.json.decode(model.result, type=_Origin).dataset
    if origin is None:
        message = f"The {model.label} was imported, so its training rows are not here. Fit it on this server."
        raise InputError("no_training_data", message)
    return resolve(context.db, "dataset", str(origin["id"]))


def training_data(context: Context, model: Resource) -> pa.Table:
    return open_dataset(context, training_dataset(context, model))


class ModelCache:
    """The most recently used models, by id. A stored model never changes, so none goes stale."""

    def __init__(self, context: Context) -> None:
        self._db, self._room = context.db, context.settings.model_cache_bytes
        self._models: OrderedDict[str, Model] = OrderedDict()
        self._lock = threading.Lock()

    def peek(self, model_id: str) -> Model | None:
        """Never waits."""
        try:
            self._models.move_to_end(model_id)
            return self._models[model_id]
        except KeyError:
            return None

    def open(self, resource: Resource) -> Model:
        if model := self.peek(resource.id):
            return model
        model = load_model(read_part(self._db, resource, DOCUMENT))
        with self._lock:
            if self._models.setdefault(resource.id, model) is model:
                self._room -= _size(model)
            while self._room < 0 and len(self._models) > 1:
                self._room += _size(self._models.popitem(last=False)[1])
        return model


def _size(model: Model) -> int:
    return _BASE_BYTES + _BYTES_PER_CELL * model.gram.hi.size
