"""Running heavy work off the event loop, a few at a time, to leave threads and memory for other requests."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, Literal, get_args

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from olserve.context import Context
from olserve.web.routing import context_of

Lane = Literal["work", "predictions", "reports"]
"""Each has threads of its own, so that predictions never queue behind uploads, nor uploads behind reports."""

_THREADS_PER_LANE = 4


async def compute[T](request: Request, work: Callable[[], T], lane: Lane = "work") -> T:
    return await anyio.to_thread.run_sync(work, limiter=context_of(request).shared(_limiters)[lane])


async def compute_once[T](request: Request, key: Hashable, work: Callable[[], T]) -> T:
    """For work that only reads. Requests with equal keys share the run that is under way, and its result.

    The key should hold ids, since a name may come to mean another version. Work is skipped if all who
    asked for it have left before its turn.
    """
    return await context_of(request).shared(_Runs).join(request, key, work)


def _limiters(context: Context) -> dict[Lane, anyio.CapacityLimiter]:
    return {lane: anyio.CapacityLimiter(_THREADS_PER_LANE) for lane in get_args(Lane)}


class _Runs:
    def __init__(self, context: Context) -> None:
        self._limiter = context.shared(_limiters)["reports"]
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}
        self._requests: dict[Hashable, list[Request]] = {}

    async def join[T](self, request: Request, key: Hashable, work: Callable[[], T]) -> T:
        self._requests.setdefault(key, []).append(request)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._run(key, work))
        return await asyncio.shield(self._tasks[key])

    async def _run[T](self, key: Hashable, work: Callable[[], T]) -> T:
        try:
            async with self._limiter:
                for request in self._requests[key]:
                    if not await request.is_disconnected():
                        return await run_in_threadpool(work)
                raise ClientDisconnect
        finally:
            del self._tasks[key], self._requests[key]
