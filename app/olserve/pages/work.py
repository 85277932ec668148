"""Pages about any kind of resource: its work while that has no result, and its deletion."""

from contextlib import suppress

import msgspec
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.errors import NotFound, Problem
from olserve.jobs.queue import keep_if_failed, request_of
from olserve.pages.formats import kind_of
from olserve.pages.overview import entry_of
from olserve.pages.rendering import Visit
from olserve.storage.database import Database
from olserve.storage.resources import ID, Resource, find, list_users

_MOST_USERS = 200


def unfinished(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    keep_if_failed(context.db, [resource.id])
    request = msgspec.json.decode(request_of(context.db, resource.id) or b"{}")
    return visit.render(
        "unfinished.html",
        409,
        resource=resource,
        error=resource.error and Problem.model_validate_json(resource.error),
        request={name: _described(context.db, value) for name, value in request.items() if value is not None},
    )


def deletion(context: Context, visit: Visit, resource: Resource) -> HTMLResponse:
    """Its studies go with it. A model never does, so one that uses it stands in the way."""
    users = list_users(context.db, resource, _MOST_USERS)
    return visit.render(
        "deletion.html",
        resource=resource,
        entry=entry_of(context.db, resource),
        models=[user for user in users if user.kind == "model"],
        studies=[user for user in users if user.kind != "model"],
    )


def _described(db: Database, value: object) -> list[Resource | str]:
    """A field of a request as texts, but for the ids in it, which become their resources."""
    if isinstance(value, list):
        return [part for item in value for part in _described(db, item)]
    if not isinstance(value, str):
        return [msgspec.json.encode(value).decode()]
    if ID.fullmatch(value):
        with suppress(NotFound):
            return [find(db, kind_of(value), value)]
    return [value]
