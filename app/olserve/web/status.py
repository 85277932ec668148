"""Routes for whoever runs the service."""

import asyncio
from typing import Literal

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from olserve import metrics
from olserve.errors import Unavailable
from olserve.feature import Feature
from olserve.jobs.queue import queue_lengths
from olserve.storage.aliases import model_refs
from olserve.storage.database import not_answering
from olserve.web.routing import AppContext, api_router

_READY_SECONDS = 3

router = api_router("service")
FEATURE = Feature(router)


class Healthy(BaseModel):
    status: Literal["ok"]


@router.get("/health", openapi_extra={"security": []})
async def health() -> Healthy:
    """The process is alive."""
    return Healthy(status="ok")


@router.get("/ready", openapi_extra={"security": []})
async def ready(context: AppContext) -> Healthy:
    """The database is reachable."""
    try:
        # Not on the threads that serve requests, which a database that hangs would have used up.
        await asyncio.wait_for(asyncio.to_thread(context.db.poll_changes), _READY_SECONDS)
    except TimeoutError:
        raise not_answering() from None
    return Healthy(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(context: AppContext) -> Response:
    """Prometheus metrics."""
    try:
        counted = metrics.counted_models()
        metrics.forget_models(counted - set(model_refs(context.db).values()))
        jobs = queue_lengths(context.db)
    except Unavailable:
        jobs = None
    return Response(metrics.exposition(jobs), media_type=CONTENT_TYPE_LATEST)
