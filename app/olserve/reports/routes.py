from collections.abc import Callable
from functools import partial
from typing import Literal

from fastapi import Request
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from olserve.context import Context
from olserve.feature import Feature
from olserve.reports import overview, pages
from olserve.reports.rendering import render, warm_up
from olserve.storage.resources import Resource, find, list_unfinished, require_succeeded
from olserve.web.paging import Paging
from olserve.web.routing import AppContext, Ref, api_router
from olserve.web.threads import compute_once

router = api_router("reports")
FEATURE = Feature(router, warm_up=[warm_up])

_MOST_RUNNING = 25
Listed = Literal["model", "dataset", "selection", "validation", "comparison", "simulation"]


@router.get("/", response_class=HTMLResponse)
def get_overview(
    request: Request, context: AppContext, page: Paging, kind: Listed | None = None
) -> HTMLResponse:
    """Running work and the newest of everything stored or, with `kind`, a page of that kind alone."""
    return render(
        "overview.html",
        root=".",
        running=list_unfinished(context.db, _MOST_RUNNING),
        shelves=overview.shelves(context.db, kind, page),
        only=kind,
        url=str(request.base_url).rstrip("/"),
        needs_key=bool(context.settings.admin_keys),
    )


def _add_report(kind: str, page: Callable[[Context, Resource], HTMLResponse]) -> None:
    @router.get(f"/v1/{kind}s/{{ref}}/report", response_class=HTMLResponse, name=f"get_{kind}_report")
    async def report(request: Request, context: AppContext, ref: Ref) -> HTMLResponse:
        """One HTML file. Until the work succeeds the status is 409, and a browser sees its progress."""

        resource = await run_in_threadpool(find, context.db, kind, ref)
        if resource.status != "succeeded" and "text/html" in request.headers.get("accept", ""):
            return await run_in_threadpool(pages.unfinished, resource)
        return await compute_once(
            request, (page, resource.id), partial(page, context, require_succeeded(resource))
        )


_add_report("model", pages.model)
_add_report("selection", pages.selection)
_add_report("validation", pages.validation)
_add_report("comparison", pages.comparison)
_add_report("simulation", pages.simulation)
