"""Stored models: writing one, and keeping those in use compiled in memory."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Collection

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
_BASE_BYTES = 100_000
_BYTES_PER_CELL = 64
"""A compiled model holds about eight square matrices as wide as its coefficients."""
_BYTES_PER_LEVEL = 300
"""Of an input column, pooled or not: its string, and its entries in the tables that look it up."""
_UNCOLLECTED_SHARE = 0.25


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
        cluster=list(recipe.clusters) if recipe.covariance == "cluster" else [],
        monotone=recipe.monotone,
        loss=recipe.loss,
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
        self._db = context.db
        self._capacity = context.settings.model_cache_bytes
        self._models: OrderedDict[str, Model] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._uncollected = 0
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
        document = read_part(self._db, resource, DOCUMENT)
        model = load_model(document)
        with self._lock:
            self._models[resource.id] = model
            self._sizes[resource.id] = _size(model, len(document))
            while sum(self._sizes.values()) > self._capacity and len(self._models) > 1:
                self._uncollected += self._sizes.pop(self._models.popitem(last=False)[0])
            self._collect()
        return model

    def ids(self) -> set[str]:
        with self._lock:
            return set(self._sizes)

    def discard(self, model_ids: Collection[str]) -> None:
        with self._lock:
            for model_id in model_ids:
                self._models.pop(model_id, None)
                self._uncollected += self._sizes.pop(model_id, 0)
            self._collect()

    def _collect(self) -> None:
        """A model and its predictor refer to each other, and the collector counts objects, not bytes."""
        if self._uncollected > self._capacity * _UNCOLLECTED_SHARE:
            self._uncollected = 0
            gc.collect()


def _size(model: Model, document_bytes: int) -> int:
    """The document stands for the text that the model holds."""
    n_levels = sum(len(known.levels or ()) for known in model.blueprint.learned.inputs.values())
    return _BASE_BYTES + document_bytes + _BYTES_PER_CELL * model.n_narrow**2 + _BYTES_PER_LEVEL * n_levels
