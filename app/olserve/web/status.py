"""Routes for whoever runs the service."""

from typing import Literal

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from olserve import metrics
from olserve.errors import Unavailable
from olserve.feature import Feature
from olserve.jobs.queue import queue_lengths
from olserve.web.routing import AppContext, api_router

router = api_router("service")
FEATURE = Feature(router)


class Healthy(BaseModel):
    status: Literal["ok"]


@router.get("/health", openapi_extra={"security": []})
async def health() -> Healthy:
    """The process is alive."""
    return Healthy(status="ok")


@router.get("/ready", openapi_extra={"security": []})
def ready(context: AppContext) -> Healthy:
    """The database is reachable."""
    context.db.poll_changes()
    return Healthy(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(context: AppContext) -> Response:
    """Prometheus metrics."""
    try:
        jobs = queue_lengths(context.db)
    except Unavailable:
        jobs = None
    return Response(metrics.exposition(jobs), media_type=CONTENT_TYPE_LATEST)
