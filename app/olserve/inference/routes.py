from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from olserve.feature import Feature
from olserve.models.store import open_model
from olserve.storage.resources import resolve
from olserve.web.paging import Page, Paging, page_reply
from olserve.web.routing import AppContext, Ref, api_router
from olserve.web.threads import compute
from olserve_core import levels
from olserve_core.inference.levels import Level

router = api_router("inference")
FEATURE = Feature(router)


@router.get("/v1/models/{ref}/levels", response_model=Page[Level])
async def list_levels(
    request: Request,
    context: AppContext,
    ref: Ref,
    page: Paging,
    column: Annotated[
        str | None, Query(description="The factor, or its term. Needed if there are several.")
    ] = None,
) -> Response:
    """The effect of each level of a random or absorbed factor."""

    def reply() -> Response:
        found = levels(open_model(context, resolve(context.db, "model", ref)), column)
        start, stop, following = page.window(len(found))
        return page_reply(msgspec.json.encode(found[start:stop]), following)

    return await compute(request, reply)
