"""Conversations with the server, free of I/O: retries, jobs and pages.

A flow is a generator. It yields a `Call` to get its reply, a `Pause` to sleep, or a function to get the
result of slow work. Whatever goes wrong meanwhile, Ctrl-C included, is raised at the `yield`.
"""

import random
import secrets
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
lazy import httpx

from olserve.client.encoding import Ref, encode, given, path_of
from olserve.client.problems import Problem, address
from olserve.client.records import Json
from olserve.client.results import Job, Resource
from olserve.client.uploads import OnProgress, Upload

PAGE_LIMIT = 10_000
_BUSY = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30
_WAIT, _WATCHED_WAIT = 20, 0.25
_POLL_RETRIES = 10
"""About a minute. A job outlives a restart of the server, so the wait for it should too."""


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: bytes | Upload | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    key: str | None = None
    wait: float | None = None


@dataclass(frozen=True)
class Pause:
    seconds: float


type Flow[T] = Generator[Call | Pause | Callable[[], object], Any, T]


def creation(path: str, body: Json | Upload, query: Json | None = None) -> Call:
    """A POST that is safe to repeat."""
    content = body if isinstance(body, Upload) else encode(given(body))
    return Call("POST", path, content, query or {}, secrets.token_hex(16))


class Conversation:
    def __init__(self, url: httpx.URL, retries: int) -> None:
        self.url = url
        self.retries = retries

    def send(self, call: Call, retries: int | None = None) -> Flow[httpx.Response]:
        retries = self.retries if retries is None else retries
        for attempt in range(max(retries, 0) + 1):
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1)
            try:
                reply = yield call
            except httpx.RequestError as error:
                reason = str(error).rstrip(".") or type(error).__name__
                detail = f"No answer from {address(self.url)} ({reason}). Is `olserve serve` running there?"
                failure = Problem("unreachable", detail)
            else:
                is_done = call.method == "DELETE" and attempt and reply.status_code == 404
                if reply.is_success or is_done:
                    return reply
                failure = Problem.from_reply(reply)
                if reply.status_code not in _BUSY:
                    break
                if (asked := reply.headers.get("retry-after", "")).isdecimal():
                    pause += float(asked)
            if attempt < retries:
                yield Pause(min(pause, _LONGEST_PAUSE))
        raise failure

    def json(self, call: Call, retries: int | None = None) -> Flow[Any]:
        reply = yield from self.send(call, retries)
        try:
            return msgspec.json.decode(reply.content)
        except msgspec.DecodeError:
            raise Problem.from_reply(reply) from None

    def get(self, path: str, **query: object) -> Flow[Any]:
        return self.json(Call("GET", path, query=query))

    def items(self, path: str, limit: int | None = None, **query: object) -> Flow[list[Json]]:
        """Every item of a list, or the first `limit`."""
        items: list[Json] = []
        while limit is None or len(items) < limit:
            size = PAGE_LIMIT if limit is None else min(limit - len(items), PAGE_LIMIT)
            page = yield from self.get(path, limit=size, **query)
            items += page["items"]
            if page["next"] is None:
                break
            query["cursor"] = page["next"]
        return items

    def run[R: Resource](
        self, kind: type[R], body: Json, progress: OnProgress | None, path: str | None = None
    ) -> Flow[R]:
        """Start work and wait for it. If the wait is interrupted, the work is cancelled."""
        call = replace(creation(path or kind.collection(), body), wait=_WATCHED_WAIT if progress else _WAIT)
        job = None
        try:
            job = Job((yield from self.json(call)))
            return (yield from self.finish(kind, job, progress))
        except Problem, GeneratorExit:
            raise
        except BaseException as interruption:
            with suppress(Problem):
                # Sent again under its key, the POST names the job whose reply never came.
                job = job or Job((yield from self.json(replace(call, wait=0), retries=0)))
                job = yield from self.cancel(kind, job, retries=0)
            if job:
                interruption.add_note(f"The {kind.__name__.lower()} {job.ref} has status '{job.status}'.")
            raise

    def finish[R: Resource](self, kind: type[R], job: Job, progress: OnProgress | None) -> Flow[R]:
        while job.status in ("queued", "running"):
            if progress:
                progress(job.progress)
            poll = Call("GET", path_of(kind, job), wait=_WATCHED_WAIT if progress else _WAIT)
            job = Job((yield from self.json(poll, self.retries and max(self.retries, _POLL_RETRIES))))
        if job.status == "failed":
            raise Problem.from_json(job.json["error"])
        if job.status == "cancelled":
            raise Problem("cancelled", f"The {kind.__name__.lower()} {job.ref} was cancelled.", 409)
        if progress:
            progress(1.0)
        return kind(job.json)

    def cancel(self, kind: type[Resource], ref: Ref, retries: int | None = None) -> Flow[Job]:
        return Job((yield from self.json(Call("POST", path_of(kind, ref, "cancel")), retries)))
