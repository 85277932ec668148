"""`Prefer: wait`. However many requests wait, they share one query and hold no thread."""

import asyncio
import math
import re
import time
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Header, Request
from starlette.concurrency import run_in_threadpool

from olserve.context import Context
from olserve.errors import Unavailable
from olserve.storage.resources import UNFINISHED, statuses

MAX_WAIT_SECONDS = 3600
_POLL_SECONDS = 0.02
_DRAIN_SECONDS = 5
_QUOTED_OR_WAIT = re.compile(r'"(?:[^"\\]|\\.)*+"?|(?:^|,)\s*wait\s*=\s*("?)([0-9]+(?:\.[0-9]+)?)\1', re.I)


async def _preferences(
    request: Request,
    prefer: Annotated[
        str | None,
        Header(description="`wait=N` waits up to N seconds for the work to end.", examples=["wait=30"]),
    ] = None,
) -> str:
    """Several headers are one list."""
    return ",".join(request.headers.getlist("prefer"))


Prefer = Annotated[str, Depends(_preferences)]


def wait_seconds(prefer: str, default: float) -> float:
    """As RFC 7240 asks, the first `wait` counts, and a preference that is not understood is ignored."""
    asked = next((seconds for _, seconds in _QUOTED_OR_WAIT.findall(prefer) if seconds), None)
    return min(float(asked), MAX_WAIT_SECONDS) if asked else default


class Waiters:
    def __init__(self, context: Context) -> None:
        self._db = context.db
        self._waiting: dict[asyncio.Event, str] = {}
        self._poller: asyncio.Task[None] | None = None
        self._closing_at = math.inf

    async def until_ended(self, job_id: str, seconds: float) -> None:
        ended = asyncio.Event()
        self._waiting[ended] = job_id
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)
        finally:
            del self._waiting[ended]

    def drain(self) -> None:
        """The server is stopping: cut long waits short, so that their clients still get an answer."""
        self._closing_at = min(self._closing_at, time.monotonic() + _DRAIN_SECONDS)

    async def _poll(self) -> None:
        while self._waiting:
            waiting = dict(self._waiting)
            try:
                found = await run_in_threadpool(statuses, self._db, set(waiting.values()))
            except Unavailable:
                found = dict.fromkeys(waiting.values(), "running")
            for ended, job_id in waiting.items():
                if found.get(job_id) not in UNFINISHED or time.monotonic() > self._closing_at:
                    ended.set()
            await asyncio.sleep(_POLL_SECONDS)
