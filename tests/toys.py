"""Small features that exercise resources and jobs. Run as a module, this is a worker that knows them."""

import os
import random
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

from fastapi import Request, Response
from pydantic import BaseModel

from olserve.feature import Feature
from olserve.jobs.definition import Admission, FanOut, Job
from olserve.processes.worker import run_worker
from olserve.storage.catalog import Creation, Draft
from olserve.storage.parts import read_part
from olserve.storage.resources import resolve
from olserve.web.jobs import Submit, add_job_routes, submit_options
from olserve.web.resources import IdempotencyKey, Reference, add_resource_routes, create
from olserve.web.routing import AppContext, Name, RequestModel, api_router
from olserve.web.uploads import spooled
from olserve_core.errors import InputError

router, fast_router = api_router("toys"), api_router("toys")


class Size(BaseModel):
    size: int


class Work(RequestModel):
    name: Name | None = None
    note: str | None = None
    small: bool = False
    seconds: float = 0
    chunks: int = 0
    fault: str | None = None
    creates: str | None = None
    trace: str | None = None
    """A file that grows for as long as the work runs."""


class Done(BaseModel):
    pids: list[int]
    draws: list[float] = []
    created: Reference | None = None


@router.post("/v1/notes", status_code=201, response_model=add_resource_routes(router, "note", Size))
async def upload(request: Request, name: Name | None = None, key: IdempotencyKey = None):
    async with spooled(request) as path:
        return await create(request, "note", name, key, path, lambda: note_of(path.read_bytes()))


@router.get("/v1/notes/{ref}/content")
def download(context: AppContext, ref: str):
    return Response(read_part(context.db, resolve(context.db, "note", ref), "content"))


@fast_router.post("/v1/models/{ref}/predict")
async def echo(request: Request, ref: str):
    return Response(await request.body())


def note_of(content):
    return Draft(Size(size=len(content)), [("content", content)])


def admit(context, work):
    uses = [resolve(context.db, "note", work.note).id] if work.note else []
    return Admission(work, uses, work.small)


def labour(work, progress):
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < work.seconds:
        progress(elapsed / work.seconds)
        if work.trace:
            with Path(work.trace).open("a") as trace:
                trace.write(".")
        time.sleep(0.01)
    if work.fault == "input":
        raise InputError("bad_toy", "The toy is broken.")
    if work.fault == "bug":
        raise ValueError("secret /some/path")
    if work.fault == "deadly":
        os.kill(os.getpid(), signal.SIGKILL)


def run_chore(context, work, progress):
    labour(work, progress)
    if work.creates:
        return Creation(
            work.creates, work.name, note_of(b"new"), lambda new: Done(pids=[], created=Reference.to(new))
        )
    return Draft(Done(pids=[os.getpid()]))


def draw(context, work, n_chunks, index, progress):
    labour(work, progress)
    return f"{os.getpid()} {random.Random(index).random()}".encode()


def gather(context, work, n_chunks, chunks, progress):
    pairs = [chunk.decode().split() for chunk in chunks]
    return Draft(Done(pids=[pid for pid, _ in pairs], draws=[value for _, value in pairs]))


CHORE = Job("chore", Work, admit, run_chore)
LOTTERY = Job("lottery", Work, admit, FanOut(lambda _, work, progress: work.chunks, draw, gather))
TOYS = Feature(router, fast_router, jobs=[CHORE, LOTTERY])


@router.post("/v1/chores", **submit_options(add_job_routes(router, CHORE, Done)))
async def create_chore(submit: Submit, body: Work):
    return await submit(CHORE, body)


@router.post("/v1/lotterys", **submit_options(add_job_routes(router, LOTTERY, Done)))
async def create_lottery(submit: Submit, body: Work):
    return await submit(LOTTERY, body)


if __name__ == "__main__":
    others = import_module("olserve.registry").FEATURES if "--all-features" in sys.argv else []
    run_worker(int(sys.argv[1]), [TOYS, *others])
