"""Whether a dataset shares rows with a model's own, as far as their derivations tell."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from olserve.context import Context
from olserve.errors import NotFound
from olserve.storage.resources import Resource, resolve
from olserve_core.serving import not_new


class _Parent(msgspec.Struct):
    id: str


class _Origin(msgspec.Struct):
    """A model has a `dataset`, and a derived dataset has a `source`."""

    dataset: _Parent | None = None
    source: _Parent | None = None


def require_unrelated(context: Context, model: Resource, where: str | None, dataset: Resource) -> None:
    """Refuse the model's dataset, its sources, and what derives from it, unless `where` held rows back.

    Two datasets derived from one source pass: that is how a test set is made.
    """
    trained_on = list(_ancestors(context, model))
    is_part = where is None and trained_on and trained_on[0] in _ancestors(context, dataset)
    if dataset.id in trained_on or is_part:
        raise not_new(f"The {model.label}")


def _ancestors(context: Context, resource: Resource) -> Iterator[str]:
    with suppress(NotFound):
        while True:
            origin = msgspec.json.decode(resource.result, type=_Origin)
            if (parent := origin.dataset or origin.source) is None:
                return
            yield parent.id
            resource = resolve(context.db, "dataset", parent.id)
