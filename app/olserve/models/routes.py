from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from olserve.feature import Feature
from olserve.models import service
from olserve.models.schemas import FitRequest, ModelResult
from olserve.models.store import DOCUMENT, open_model
from olserve.storage.parts import read_part
from olserve.storage.resources import resolve
from olserve.web.jobs import Submit, add_job_routes, submit_options
from olserve.web.resources import IdempotencyKey, create
from olserve.web.routing import AppContext, Name, Ref, api_router, json_reply
from olserve.web.uploads import spooled
from olserve_core.errors import InputError
from olserve_core.results import DialectName
from olserve_core.serving import to_sql
from olserve_core.warmup import warm_up_models, warm_up_solving

router = api_router("models")
Model = add_job_routes(router, service.FIT, ModelResult)
FEATURE = Feature(router, jobs=[service.FIT], warm_up=[warm_up_models, warm_up_solving])

_DOCUMENT = {
    "type": "object",
    "required": ["format", "format_version", "model"],
    "properties": {
        "format": {"const": "olserve-model"},
        "format_version": {"type": "integer"},
        "model": {"type": "object"},
    },
}
_DOCUMENT_BODY = {"content": {"application/json": {"schema": _DOCUMENT}}}
_SQL: dict = {"text/plain": {"schema": {"type": "string"}}}


@router.post("/v1/models", **submit_options(Model))
async def create_model(submit: Submit, body: FitRequest) -> Response:
    """Fit a `formula`, or name a `target` and have the terms chosen automatically."""
    return await submit(service.FIT, body)


@router.get("/v1/models/{ref}/export", responses={200: {"content": _DOCUMENT_BODY["content"] | _SQL}})
def export_model(
    context: AppContext,
    ref: Ref,
    format: Literal["json", "sql"] = "json",
    dialect: Annotated[DialectName | None, Query(description="For `sql`.")] = None,
    table: Annotated[
        str | None, Query(max_length=500, description="For `sql`: `listings` by default.")
    ] = None,
) -> Response:
    """The model as versioned JSON. It holds no rows, but a one-row level's statistics reveal that row.

    With `format=sql`, it is one SELECT of a table's rows with `value` added.
    """
    model = resolve(context.db, "model", ref)
    if (format == "sql") != (dialect is not None) or (table is not None and dialect is None):
        message = "format=sql needs a dialect: postgres, duckdb or sqlite. JSON takes no dialect or table."
        raise InputError("invalid_request", message)
    if dialect is None:
        return json_reply(read_part(context.db, model, DOCUMENT))
    return PlainTextResponse(
        to_sql(open_model(context, model), dialect, "listings" if table is None else table)
    )


@router.post(
    "/v1/models/import",
    status_code=201,
    response_model=Model,
    openapi_extra={"requestBody": _DOCUMENT_BODY | {"required": True}},
)
async def import_model(request: Request, name: Name | None = None, key: IdempotencyKey = None) -> Response:
    """Store an exported model. It predicts as before; what needs its training rows is refused."""
    async with spooled(request) as path:
        return await create(request, "model", name, key, path, lambda: service.imported(path))
