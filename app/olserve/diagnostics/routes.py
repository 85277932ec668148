from collections.abc import Callable
from typing import Annotated, cast

import msgspec
from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from olserve.diagnostics import service
from olserve.diagnostics.schemas import ObservationPage
from olserve.feature import Feature
from olserve.models.store import open_model
from olserve.storage.resources import Resource, resolve
from olserve.web.paging import Paging
from olserve.web.routing import AppContext, Ref, api_router, context_of, json_reply
from olserve.web.threads import compute_once
from olserve_core import InputError, anova, effects
from olserve_core.errors import did_you_mean
from olserve_core.results import Anova, Diagnostics, Effects, Measure
from olserve_core.serving import MEASURES

router = api_router("diagnostics")

_FORGET_SECONDS = 300
_SORTS = [sign + measure for measure in MEASURES for sign in ("", "-")]


@router.get("/v1/models/{ref}/diagnostics", response_model=Diagnostics)
async def get_diagnostics(request: Request, context: AppContext, ref: Ref) -> Response:
    """Findings in plain words, tests of the assumptions, collinearity, PRESS and the residual plots' data."""
    return await _reply(request, ref, lambda model: service.diagnose(context, model))


@router.get("/v1/models/{ref}/observations", response_model=ObservationPage)
async def list_observations(
    request: Request,
    context: AppContext,
    ref: Ref,
    page: Paging,
    sort: Annotated[str, Query(description="`-` descends.", json_schema_extra={"enum": _SORTS})] = "row",
    columns: Annotated[
        list[str] | None, Query(description="Dataset columns to show beside each row.")
    ] = None,
    dfbetas: bool = False,
) -> Response:
    """Each training row's residual and influence."""
    if sort not in _SORTS:
        hint = did_you_mean(sort, _SORTS)
        raise InputError(
            "invalid_request", f"sort is one of {', '.join(MEASURES)}, after '-' to descend.{hint}"
        )
    order = cast(Measure, sort.lstrip("-")), sort.startswith("-")
    return await _reply(
        request, ref, lambda model: service.observations(context, model, page, *order, columns or (), dfbetas)
    )


@router.get("/v1/models/{ref}/anova", response_model=Anova)
async def get_anova(
    request: Request,
    context: AppContext,
    ref: Ref,
    type: Annotated[int, Query(ge=1, le=2, description="1 adds terms in order; 2 adds each last.")] = 1,
    against: Annotated[str | None, Query(description="A smaller or larger model of the same rows.")] = None,
) -> Response:
    """The F test of each term or, with `against`, of all that the larger model adds."""

    def table(model: Resource) -> Anova:
        if against is None:
            return anova(open_model(context, model), type)
        return service.nested_anova(context, model, resolve(context.db, "model", against))

    return await _reply(request, ref, table)


@router.get("/v1/models/{ref}/effects", response_model=Effects)
async def get_effects(request: Request, context: AppContext, ref: Ref) -> Response:
    """Each numeric slope alone, beside its adjusted slope."""
    return await _reply(request, ref, lambda model: effects(open_model(context, model)))


async def _reply(request: Request, ref: str, work: Callable[[Resource], object]) -> Response:
    model = await run_in_threadpool(resolve, context_of(request).db, "model", ref)
    key = (request.scope["route"].path, model.id, request.url.query)
    return json_reply(await compute_once(request, key, lambda: msgspec.json.encode(work(model))))


FEATURE = Feature(router, periodic=[(_FORGET_SECONDS, service.forget)])
