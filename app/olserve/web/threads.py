"""Running heavy work off the event loop, a few at a time, to leave threads and memory for other requests."""

from collections.abc import Callable
from typing import Literal

import anyio
from starlette.requests import Request

from olserve.context import Context
from olserve.web.routing import context_of

Lane = Literal["work", "predictions"]
"""Predictions have a lane of their own, so that they never queue behind uploads or a hung database."""

_THREADS_PER_LANE = 4


async def compute[T](request: Request, work: Callable[[], T], lane: Lane = "work") -> T:
    return await anyio.to_thread.run_sync(work, limiter=context_of(request).shared(_limiters)[lane])


def _limiters(context: Context) -> dict[Lane, anyio.CapacityLimiter]:
    return {lane: anyio.CapacityLimiter(_THREADS_PER_LANE) for lane in ("work", "predictions")}
