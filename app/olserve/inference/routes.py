from collections.abc import Callable
from typing import Annotated

import msgspec
from fastapi import Query, Request, Response

from olserve.datasets.rows import MAX_PAGE_CELLS
from olserve.feature import Feature
from olserve.inference.schemas import DesignRow, HypothesesRequest, MarginsRequest
from olserve.models.store import open_model, training_data
from olserve.storage.resources import resolve
from olserve.web.paging import Page, PageRequest, Paging, page_reply
from olserve.web.routing import AppContext, Ref, api_router, json_reply
from olserve.web.threads import compute
from olserve_core import covariance, hypotheses, levels, margins
from olserve_core.results import Covariance, Hypotheses, Level, Margins
from olserve_core.serving import DesignMatrix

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


@router.post("/v1/models/{ref}/hypotheses", response_model=Hypotheses)
async def test_hypotheses(
    request: Request, context: AppContext, ref: Ref, body: HypothesesRequest
) -> Response:
    """Test linear hypotheses and contrasts, with the model's own covariance."""

    def work() -> Hypotheses:
        return hypotheses(open_model(context, resolve(context.db, "model", ref)), body.hypotheses, body.level)

    return await _reply(request, work)


@router.get("/v1/models/{ref}/covariance", response_model=Covariance)
async def get_covariance(
    request: Request,
    context: AppContext,
    ref: Ref,
    term: Annotated[list[str] | None, Query(description="Only the coefficients of these terms.")] = None,
) -> Response:
    """The covariance matrix of the coefficients."""
    return await _reply(
        request, lambda: covariance(open_model(context, resolve(context.db, "model", ref)), term or ())
    )


@router.post("/v1/models/{ref}/margins", response_model=Margins)
async def compute_margins(request: Request, context: AppContext, ref: Ref, body: MarginsRequest) -> Response:
    """Adjusted means with `by`, or the average marginal effect and elasticity with `slope`."""

    def work() -> Margins:
        model = resolve(context.db, "model", ref)
        return margins(open_model(context, model), training_data(context, model), **body.model_dump())

    return await _reply(request, work)


@router.get("/v1/models/{ref}/design", response_model=Page[DesignRow])
async def list_design(request: Request, context: AppContext, ref: Ref, page: Paging) -> Response:
    """The design matrix of the training rows, without weights."""

    def reply() -> Response:
        model = resolve(context.db, "model", ref)
        matrix = DesignMatrix(open_model(context, model), training_data(context, model))
        names = ["row", *("data.row" if name == "row" else name for name in matrix.names)]
        limit = min(page.limit, MAX_PAGE_CELLS // len(names))
        start, stop, following = PageRequest(limit, page.cursor).window(len(matrix))
        rows = zip(matrix.rows[start:stop].tolist(), matrix[start:stop].tolist())
        items = [dict(zip(names, [number, *values])) for number, values in rows]
        return page_reply(msgspec.json.encode(items), following)

    return await compute(request, reply)


async def _reply(request: Request, work: Callable[[], object]) -> Response:
    return json_reply(await compute(request, lambda: msgspec.json.encode(work())))
