"""Upload, derive and read datasets."""

from functools import partial
from importlib import import_module
from typing import Annotated, Literal, cast

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from olserve.datasets import rows, service
from olserve.datasets.reading import Overrides
from olserve.datasets.schemas import DatasetSummary, DeriveRequest
from olserve.datasets.store import drop_deleted_copies, tidy_cache
from olserve.feature import Feature
from olserve.storage.resources import resolve
from olserve.web.paging import Page, PageRequest, Paging, page_reply
from olserve.web.resources import IdempotencyKey, add_resource_routes, create
from olserve.web.routing import AppContext, Name, Ref, api_router
from olserve.web.uploads import spooled
from olserve_core.spellings import ColumnType
from olserve_core.spellings.words import tidy

router = api_router("datasets")
Dataset = add_resource_routes(router, "dataset", DatasetSummary, tidy=drop_deleted_copies)

_TIDY_SECONDS = 60
_FILE = {"type": "string", "format": "binary"}
_UPLOAD_BODY = {
    "required": True,
    "content": {
        "text/csv": {"schema": {"type": "string"}, "example": "area,zone,price\n30,a,$70.00\n45,b,$104.00\n"},
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
    },
}
_DOWNLOADS = {
    "csv": (rows.as_csv, "text/csv"),
    "parquet": (rows.as_parquet, "application/vnd.apache.parquet"),
}

MissingCode = Annotated[str, Field(max_length=100)]
TypeOverride = Annotated[str, Field(pattern=r"^[\s\S]+:(number|boolean|date|text)$")]


async def overrides_of(
    delimiter: Annotated[str | None, Query(description="One character, or `tab`.")] = None,
    encoding: Annotated[str | None, Query(max_length=40, description="Such as `cp1250`.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Query(description="Settles `1,234`.")] = None,
    day_first: Annotated[bool | None, Query(description="Settles `03/04/2024`.")] = None,
    year_first: Annotated[bool, Query(description="Settles `24-03-25`.")] = False,
    skip: Annotated[int | None, Query(ge=0, le=10**9, description="Lines above the header.")] = None,
    na: Annotated[
        list[MissingCode] | None, Query(max_length=100, description="Values that mean missing, such as -999.")
    ] = None,
    exclude: Annotated[list[str] | None, Query(description="Columns to leave out.")] = None,
    sheet: Annotated[str | None, Query(description="By default, the first that holds a table.")] = None,
    keep_na: Annotated[list[str] | None, Query(description="Text columns in which `NA` is a level.")] = None,
    type: Annotated[list[TypeOverride] | None, Query(description="Such as `zipcode:text`.")] = None,
) -> Overrides:
    types = {name: cast(ColumnType, kind) for name, kind in (text.rsplit(":", 1) for text in type or ())}
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    return Overrides(
        delimiter=delimiter,
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
        year_first=year_first,
        sheet=sheet,
        skip=skip,
        na=tuple(sorted({tidy(value) for value in na or ()} - {""})),
        keep_na=frozenset(keep_na or ()),
        exclude=frozenset(exclude or ()),
        types=types,
    )


@router.post(
    "/v1/datasets", status_code=201, response_model=Dataset, openapi_extra={"requestBody": _UPLOAD_BODY}
)
async def upload_dataset(
    request: Request,
    context: AppContext,
    overrides: Annotated[Overrides, Depends(overrides_of)],
    name: Name | None = None,
    key: IdempotencyKey = None,
) -> Response:
    """Takes CSV, a workbook, Parquet, Arrow or JSON, compressed or not, as the body or as `file`."""
    async with spooled(request) as path:
        return await create(
            request, "dataset", name, key, path, lambda: service.upload(context, path, overrides)
        )


@router.post("/v1/datasets/{ref}/derive", status_code=201, response_model=Dataset)
async def derive_dataset(
    request: Request, context: AppContext, ref: Ref, body: DeriveRequest, key: IdempotencyKey = None
) -> Response:
    """Makes a new dataset, and reports what each step kept, lost and left unmatched."""
    content = body.model_dump_json().encode()
    return await create(
        request, "dataset", body.name, key, content, lambda: service.derive(context, ref, body.steps)
    )


@router.get(
    "/v1/datasets/{ref}/rows",
    response_model=Page[dict[str, float | bool | str | None]],
    responses={200: {"content": {media_type: {} for _, media_type in _DOWNLOADS.values()}}},
)
def list_rows(
    context: AppContext,
    ref: Ref,
    page: Paging,
    format: Literal["json", "csv", "parquet"] = "json",
    columns: Annotated[
        list[str] | None, Query(description="Only these, in this order. Repeat it for more.")
    ] = None,
) -> Response:
    """A page of records, or with `format=csv` or `parquet` all the rows as a file."""
    dataset = resolve(context.db, "dataset", ref)
    table = service.open_columns(context, dataset, columns)
    if format != "json":
        write, media_type = _DOWNLOADS[format]
        headers = {"Content-Disposition": f'attachment; filename="{dataset.id}.{format}"'}
        return StreamingResponse(write(table), headers=headers, media_type=media_type)
    limit = min(page.limit, max(rows.MAX_PAGE_CELLS // table.num_columns, 1))
    start, stop, following = PageRequest(limit, page.cursor).window(len(table))
    return page_reply(rows.as_json(table[start:stop]), following)


FEATURE = Feature(
    router,
    warm_up=[partial(import_module, name) for name in ("pandas", "polars")],
    periodic=[(_TIDY_SECONDS, tidy_cache)],
)
