from typing import Annotated

from fastapi import Depends, Request, Response
from pydantic import ConfigDict, Field

from olserve.datasets.reading import Overrides
from olserve.datasets.routes import Dataset, overrides_of
from olserve.feature import Feature
from olserve.links.linking import link
from olserve.web.resources import IdempotencyKey, create
from olserve.web.routing import AppContext, Name, RequestModel, api_router

router = api_router("datasets")
FEATURE = Feature(router)


class LinkRequest(RequestModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"source": "lake", "path": "calendar/**/*.parquet", "name": "calendar"}]
        }
    )

    source: str = Field(description="One that the operator has named in `OLSERVE_SOURCES`.")
    path: str = Field(max_length=1000, description="A file, a folder or a pattern, relative to the source.")
    name: Name | None = None


@router.post("/v1/datasets/link", status_code=201, response_model=Dataset)
async def link_dataset(
    request: Request,
    context: AppContext,
    body: LinkRequest,
    overrides: Annotated[Overrides, Depends(overrides_of)],
    key: IdempotencyKey = None,
) -> Response:
    """Makes a dataset of Parquet files that stay where they are. Columns take an upload's overrides."""
    content = body.model_dump_json().encode()
    return await create(
        request, "dataset", body.name, key, content, lambda: link(context, body.source, body.path, overrides)
    )
