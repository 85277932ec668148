"""The pages only read. Their scripts change things through the API, as any client does."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from olserve.errors import Problem, Unauthorized
from olserve.feature import Feature
from olserve.pages import comparisons, datasets, models, overview, studies, work
from olserve.pages.rendering import Visit, warm_up
from olserve.storage.resources import find, require_succeeded
from olserve.web import sessions
from olserve.web.access import credentials
from olserve.web.paging import Paging
from olserve.web.problems import wants_page
from olserve.web.routing import AppContext, Ref, api_router, context_of
from olserve.web.threads import compute_once

Kind = Literal[
    "model", "dataset", "evaluation", "score", "comparison", "validation", "selection", "simulation"
]
Start = Annotated[int, Query(ge=1, le=2**62, description="The first to show, from 1.")]

router = api_router("reports")
inner_page = partial(router.get, include_in_schema=False)


@router.get("/", response_class=HTMLResponse)
def get_overview(
    request: Request, context: AppContext, page: Paging, kind: Kind | None = None
) -> HTMLResponse:
    """Running work and the newest of everything stored or, with `kind`, a page of that kind alone."""
    return overview.front(context, Visit.of(request), kind, page)


@router.get("/v1/datasets/{ref}/report", response_class=HTMLResponse)
async def get_dataset_report(
    request: Request,
    ref: Ref,
    start: Start = 1,
    like: Annotated[str | None, Query(description="A model whose choices fill the form.")] = None,
) -> HTMLResponse:
    """How the file was read, its columns and first rows, and the form that builds a model."""
    return await _show(request, "dataset", ref, datasets.report, start, like)


@inner_page("/v1/datasets/{ref}/report/column")
async def get_column_page(request: Request, ref: Ref, number: Start, target: int = 0) -> HTMLResponse:
    return await _show(request, "dataset", ref, datasets.column, number, target)


@inner_page("/v1/datasets/{ref}/report/rows")
async def get_rows_page(request: Request, ref: Ref, start: Start = 1) -> HTMLResponse:
    return await _show(request, "dataset", ref, datasets.rows, start)


@inner_page("/v1/datasets/{ref}/report/row")
async def get_row_page(request: Request, ref: Ref, number: Start) -> HTMLResponse:
    return await _show(request, "dataset", ref, datasets.row, number)


@inner_page("/v1/models/{ref}/report/rows")
async def get_unusual_rows_page(request: Request, ref: Ref) -> HTMLResponse:
    return await _show(request, "model", ref, models.unusual_rows)


@inner_page("/v1/{kind}s/{ref}/report/delete")
def get_deletion_page(request: Request, context: AppContext, kind: Kind, ref: Ref) -> HTMLResponse:
    return work.deletion(context, Visit.of(request), find(context.db, kind, ref))


@router.post("/session", status_code=204, include_in_schema=False)
async def sign_in(request: Request, response: Response) -> None:
    """The gateway has let in only an admin key, or a session, which must not prolong itself."""
    scheme, key = credentials(dict(request.scope["headers"]))
    if scheme != b"bearer":
        raise Unauthorized("unauthorized", "Send an admin key, as 'Authorization: Bearer KEY'.")
    # With no path, the cookie is for the folder of this route as the browser sees it, behind any proxy.
    response.set_cookie(
        sessions.COOKIE,
        sessions.new_session(key),
        max_age=sessions.SECONDS,
        path=None,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )


@router.delete("/session", status_code=204, include_in_schema=False)
async def sign_out(response: Response) -> None:
    response.set_cookie(sessions.COOKIE, "", max_age=0, path=None, httponly=True)


def problem_page(request: Request, failure: Problem) -> HTMLResponse:
    is_locked_out = failure.code in ("unauthorized", "forbidden")
    template = "sign_in.html" if is_locked_out else "problem.html"
    page = Visit.of(request).render(template, failure.status, failure=failure)
    if failure.status == 401:
        page.headers["WWW-Authenticate"] = 'Bearer realm="olserve"'
    return page


async def _show(
    request: Request, kind: str, ref: str, page: Callable[..., HTMLResponse], *options: object
) -> HTMLResponse:
    context = context_of(request)
    visit = Visit.of(request)
    resource = await run_in_threadpool(find, context.db, kind, ref)
    if resource.status != "succeeded" and wants_page(request):
        return await run_in_threadpool(work.unfinished, context, visit, resource)
    draw = partial(page, context, visit, require_succeeded(resource), *options)
    return await compute_once(request, (page, visit, resource.id, options), draw)


def _add_report(kind: str, page: Callable[..., HTMLResponse]) -> None:
    @router.get(f"/v1/{kind}s/{{ref}}/report", response_class=HTMLResponse, name=f"get_{kind}_report")
    async def report(request: Request, ref: Ref) -> HTMLResponse:
        """One HTML file. Until the work succeeds the status is 409, and a browser sees its progress."""
        return await _show(request, kind, ref, page)


_add_report("model", models.report)
_add_report("evaluation", studies.evaluation)
_add_report("score", studies.score)
_add_report("selection", studies.selection)
_add_report("validation", studies.validation)
_add_report("comparison", comparisons.report)
_add_report("simulation", studies.simulation)

FEATURE = Feature(router, warm_up=[warm_up], problem_page=problem_page)
