"""The long-work convention over HTTP: wait, 201 or 202, and cancel.

Model = add_job_routes(router, FIT, ModelResult)  # list, get, delete and cancel under /v1/models

@router.post("/v1/models", **submit_options(Model))
async def create_model(submit: Submit, body: FitRequest) -> Response:
    return await submit(FIT, body)
"""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from olserve.errors import Conflict, Problem, StorageFull, Unavailable
from olserve.jobs import queue
from olserve.jobs.definition import Admission, Job, run_here
from olserve.storage import catalog
from olserve.storage.resources import UNFINISHED, Resource
from olserve.web import resources
from olserve.web.problems import problem_reply
from olserve.web.resources import Envelope, IdempotencyKey
from olserve.web.routing import AppContext, Ref, context_of, json_reply
from olserve.web.threads import compute
from olserve.web.waiting import Prefer, Waiters, wait_seconds

DEFAULT_WAIT_SECONDS = 30


class Submitter:
    """Starts a job for one request, and answers that request."""

    def __init__(self, request: Request, wait: float, key: str | None) -> None:
        self.request = request
        self.context = context_of(request)
        self.wait = wait
        self.key = key

    async def __call__(self, job: Job[Any], body: BaseModel) -> Response:
        context, name = self.context, getattr(body, "name", None)
        idempotency = resources.idempotency_of(self.request, self.key, _canonical(body))

        def admit() -> Resource | Admission:
            if earlier := catalog.seen_before(context.db, idempotency):
                return queue.conclude_wait(context.db, earlier.id, keep=True)
            if not self.wait:  # bound for the queue, so refuse before the work of admitting it
                queue.require_room(context, queue.queue_lengths(context.db))
            work = job.admit(context, body)
            return (
                work
                if work.small and self.wait
                else queue.enqueue(context, job.kind, name, work, idempotency)
            )

        def run(work: Admission) -> Resource:
            outcome = run_here(context, job, work.request)
            return catalog.store(context.db, job.kind, name, outcome, work.uses, idempotency)

        admitted = await run_in_threadpool(admit)
        if isinstance(admitted, Admission):
            return await self._answer(await compute(self.request, partial(run, admitted)))
        return await self._answer(admitted)

    async def _answer(self, resource: Resource) -> Response:
        if resource.status in UNFINISHED:
            with suppress(Unavailable, StorageFull):  # the job is stored, so its client must learn where
                if self.wait:
                    await self.context.shared(Waiters).until_ended(resource.id, self.wait)
                resource = await run_in_threadpool(
                    queue.conclude_wait, self.context.db, resource.id, not self.wait
                )
        if not self.wait:
            return resources.created_reply(resource, 202)
        if resource.error:
            return problem_reply(Problem.model_validate_json(resource.error))
        if resource.status == "cancelled":
            raise Conflict("cancelled", f"The {resource.label} was cancelled.")
        return resources.created_reply(resource, 201 if resource.status == "succeeded" else 202)


def _canonical(body: BaseModel) -> bytes:
    return body.model_dump_json(exclude_defaults=True).encode()


async def _submitter(request: Request, prefer: Prefer, key: IdempotencyKey = None) -> Submitter:
    return Submitter(request, wait_seconds(prefer, DEFAULT_WAIT_SECONDS), key)


Submit = Annotated[Submitter, Depends(_submitter)]


def submit_options(finished: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a POST that starts a job."""
    accepted = {"model": Envelope, "description": "Still at work when the wait ended. GET the `Location`."}
    return {"status_code": 201, "response_model": finished, "responses": {202: accepted}}


def add_job_routes(router: APIRouter, job: Job[Any], result: type[BaseModel]) -> Any:
    """Returns the schema of a finished resource."""
    path = f"/v1/{job.kind}s"

    def cancel(context: AppContext, ref: Ref) -> Response:
        """Stop the work. If it has already ended, it stays as it is."""
        return json_reply(resources.resource_json(queue.cancel(context.db, job.kind, ref)))

    finished = resources.add_resource_routes(router, job.kind, result, is_job=True)
    router.post(path + "/{ref}/cancel", name=f"cancel_{job.kind}", response_model=finished | Envelope)(cancel)
    return finished
