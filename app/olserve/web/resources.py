"""Routes and replies for stored resources.

    Dataset = add_resource_routes(router, "dataset", DatasetSummary)  # list, get and delete

    @router.post("/v1/datasets", status_code=201, response_model=Dataset)
    async def upload(request: Request, name: Name | None = None, key: IdempotencyKey = None) -> Response:
        async with spooled(request) as path:  # see uploads.py
            return await create(request, "dataset", name, key, path, lambda: read_dataset(path))

where `read_dataset` returns a `storage.catalog.Draft`. Work that can be long uses `web/jobs.py` instead.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, BeforeValidator, Field, create_model
from starlette.concurrency import run_in_threadpool

from olserve.context import Context
from olserve.errors import Problem, StorageFull, Unavailable
from olserve.storage import catalog, parts
from olserve.storage.resources import UNFINISHED, Reference, Resource, Status, find, list_page
from olserve.web.paging import Page, Paging, page_reply
from olserve.web.routing import AppContext, Ref, context_of, json_reply
from olserve.web.threads import compute
from olserve.web.waiting import Prefer, Waiters, wait_seconds

_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


def _unquoted(key: str) -> str:
    """The header's specification writes a key as a quoted string. Most clients send it bare."""
    quoted = _QUOTED.fullmatch(key)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key


IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[\x20-\xff]{1,255}$",
        description="Makes a retry safe: the same key and request return the first resource.",
    ),
    BeforeValidator(_unquoted),
]


class Envelope(Reference):
    """What every resource has. Until its work succeeds, it has nothing else."""

    status: Status
    progress: float = Field(ge=0, le=1)
    error: Problem | None
    created_at: str = Field(json_schema_extra={"format": "date-time"})


def resource_json(resource: Resource) -> bytes:
    envelope = msgspec.json.encode(
        {
            "id": resource.id,
            "name": resource.name,
            "version": resource.version,
            "status": resource.status,
            "progress": resource.progress,
            "error": resource.error and msgspec.Raw(resource.error),
            "created_at": resource.created_at,
        }
    )
    return envelope if resource.result == b"{}" else b"%b,%b" % (envelope[:-1], resource.result[1:])


def created_reply(resource: Resource, status: int = 201) -> Response:
    reply = json_reply(resource_json(resource), status)
    reply.headers["Location"] = f"/v1/{resource.kind}s/{resource.id}"
    return reply


def idempotency_of(request: Request, key: str | None, content: bytes | Path) -> catalog.Idempotency | None:
    if key is None:
        return None
    digest = hashlib.sha256(repr((request.url.path, sorted(request.query_params.multi_items()))).encode())
    if isinstance(content, Path):
        with content.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    else:
        digest.update(content)
    return catalog.Idempotency(key, digest.hexdigest())


async def create(
    request: Request,
    kind: str,
    name: str | None,
    key: str | None,
    content: bytes | Path,
    make: Callable[[], catalog.Draft],
) -> Response:
    """Store what `make` returns, unless `key` was seen with this route, query and `content` before."""
    db = context_of(request).db

    def store() -> Resource:
        idempotency = idempotency_of(request, key, content)
        return catalog.seen_before(db, idempotency) or catalog.store(db, kind, name, make(), (), idempotency)

    return created_reply(await compute(request, store))


def _free_room(context: Context, tidy: Callable[[Context], None] | None) -> None:
    """On a disk so full that the next upload may need the room, the reply waits for it."""
    db = context.db
    sweep = partial(db.despite_full_disk, partial(parts.sweep, db))
    if db.file and db.file.free_bytes() < context.settings.max_upload_bytes:
        with suppress(Unavailable, StorageFull):  # the deletion stands, and a later sweep tries again
            sweep()
        if tidy:
            with suppress(Unavailable):
                tidy(context)
    else:
        context.in_background(sweep)


def add_resource_routes(
    router: APIRouter,
    kind: str,
    result: type[BaseModel],
    is_job: bool = False,
    tidy: Callable[[Context], None] | None = None,
) -> Any:
    """Add list, get and delete under `/v1/{kind}s`. Returns the schema of a finished resource.

    `tidy` removes the local copies of deleted ones, when the disk is nearly full.
    """
    finished = create_model(kind.title(), __base__=(result, Envelope), __doc__=result.__doc__)
    schema: Any = finished | Envelope if is_job else finished
    page_schema = create_model(f"{kind.title()}Page", __base__=Page[schema])
    path = f"/v1/{kind}s"

    @router.get(path, response_model=page_schema, name=f"list_{kind}s", description="Newest first.")
    def list_all(
        context: AppContext, page: Paging, name: str | None = None, status: Status | None = None
    ) -> Response:
        found, following = list_page(context.db, kind, page.limit, page.cursor, name, status)
        return page_reply(b"[%b]" % b",".join(map(resource_json, found)), following)

    @router.get(path + "/{ref}", response_model=schema, name=f"get_{kind}")
    async def get(context: AppContext, ref: Ref, prefer: Prefer) -> Response:
        resource = await run_in_threadpool(find, context.db, kind, ref)
        if resource.status in UNFINISHED and (seconds := wait_seconds(prefer, default=0)):
            await context.shared(Waiters).until_ended(resource.id, seconds)
            resource = await run_in_threadpool(find, context.db, kind, resource.id)
        return json_reply(resource_json(resource))

    @router.delete(path + "/{ref}", status_code=204, name=f"delete_{kind}")
    def delete(context: AppContext, ref: Ref) -> None:
        """Answers 409, naming the user, while something uses it."""
        context.db.despite_full_disk(lambda: catalog.delete(context.db, kind, ref))
        _free_room(context, tidy)

    return finished
