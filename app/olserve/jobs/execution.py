"""Running one task in a worker: a whole job, the plan of a fan-out, or one of its chunks.

Each write first checks that the job is still wanted and the write not yet made, so a task can run again
after a crash, or twice at once after a takeover.
"""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from olserve.context import Context
from olserve.errors import Problem, ServiceError, StorageFull, Unavailable, problem_of
from olserve.jobs.definition import FanOut, Job
from olserve.jobs.queue import enqueue_task, queue_client
from olserve.storage import catalog, parts
from olserve.storage.database import Database
from olserve.storage.resources import SELECT, UNFINISHED, Resource, first
from olserve.storage.tables import resources
from olserve_core.progress import Progress, portion

log = logging.getLogger(__name__)

MAX_RETRIES = 3
_REPORT_SECONDS = 0.25
_PLANNED, _CHUNKED = 0.05, 0.95
_PLAN = "plan"
WORKER_DIED = ServiceError(
    "worker_died",
    "The worker died each time it ran this job, most likely for lack of memory. "
    "Use fewer rows or columns, or give the worker more memory.",
)


class Stopped(BaseException):
    """The job was cancelled or deleted, or has ended elsewhere. No `except Exception` swallows this."""


class Executor:
    def __init__(self, context: Context, jobs: Mapping[str, Job]) -> None:
        self.context = context
        self.db = context.db
        self.jobs = jobs
        # Tasks that a death interrupted run one at a time, so that only the guilty one uses up its retries.
        self._suspects = threading.Lock()
        self._running: list[str] = []

    def execute(self, job_id: str, chunk: int | None, interrupted: bool) -> None:
        started = time.perf_counter()
        self._running.append(job_id)
        while True:
            try:
                ending = self._attempt(job_id, chunk, interrupted)
                break
            except Unavailable, StorageFull:
                interrupted = False
                time.sleep(1)
        self._running.remove(job_id)
        fields = {"job": job_id, "chunk": chunk, "ending": ending}
        log.info(
            "task ended", extra={"fields": fields | {"seconds": round(time.perf_counter() - started, 3)}}
        )

    def excuse_running(self) -> None:
        """An orderly stop is not the fault of the jobs that it interrupts."""
        with suppress(Unavailable, StorageFull), self.db.write() as connection:
            connection.execute(
                resources.update().where(resources.c.id.in_(list(self._running))).values(retries=0)
            )

    def _attempt(self, job_id: str, chunk: int | None, interrupted: bool) -> str:
        try:
            if interrupted:
                with self._suspects:
                    self._count_retry(job_id)
                    self._run(job_id, chunk)
            else:
                self._run(job_id, chunk)
        except Stopped:
            return "stopped"
        except Unavailable:
            raise
        except Exception as error:
            problem = problem_of(error)
            fail(self.db, job_id, problem)
            return problem.code
        return "done"

    def _count_retry(self, job_id: str) -> None:
        with _while_wanted(self.db, job_id) as (connection, _):
            count = resources.update().where(resources.c.id == job_id).values(retries=resources.c.retries + 1)
            retries = connection.execute(count.returning(resources.c.retries)).scalar_one()
        if retries > MAX_RETRIES:
            raise WORKER_DIED

    def _run(self, job_id: str, chunk: int | None) -> None:
        with self.db.read() as connection:
            resource = _wanted(connection, job_id)
            stored = connection.execute(
                sa.select(resources.c.request).where(resources.c.id == job_id)
            ).scalar()
        if resource.status == "queued":
            with _while_wanted(self.db, job_id) as (connection, _):
                catalog.update(connection, job_id, status="running")
        job = self.jobs[resource.kind]
        request = job.request.model_validate_json(stored or b"")
        progress = _reporter(self.db, job_id)
        if not isinstance(job.run, FanOut):
            self._finish(job_id, job.run(self.context, request, progress))
            return
        if chunk is None:
            n_chunks = job.run.plan(self.context, request, portion(progress, 0, _PLANNED))
            done = self._save_plan(job_id, n_chunks) if n_chunks else 0
        else:
            n_chunks = int(parts.read_part(self.db, resource, _PLAN))
            start = max(resource.progress, _PLANNED)
            share = portion(progress, start, min(start + (_CHUNKED - _PLANNED) / n_chunks, _CHUNKED))
            done = self._save_chunk(
                job_id, n_chunks, chunk, job.run.chunk(self.context, request, n_chunks, chunk, share)
            )
        if done == n_chunks:
            chunks = [parts.read_part(self.db, resource, str(index)) for index in range(n_chunks)]
            last = portion(progress, _CHUNKED if n_chunks else _PLANNED, 1)
            self._finish(job_id, job.run.combine(self.context, request, n_chunks, chunks, last))

    def _save_plan(self, job_id: str, n_chunks: int) -> int:
        client = self.context.shared(queue_client)
        with _while_wanted(self.db, job_id) as (connection, resource):
            if not parts.keys_in(connection, resource.bundle):
                parts.add_part(connection, resource.bundle, (_PLAN, b"%d" % n_chunks))
                for index in range(n_chunks):
                    enqueue_task(client, connection, job_id, index)
        return 0

    def _save_chunk(self, job_id: str, n_chunks: int, index: int, data: bytes) -> int:
        """Returns the number of chunks that are done. The task that saves the last one combines them."""
        with _while_wanted(self.db, job_id) as (connection, resource):
            done = set(parts.keys_in(connection, resource.bundle)) - {_PLAN}
            if str(index) not in done:
                done.add(str(index))
                parts.add_part(connection, resource.bundle, (str(index), data))
                share = _PLANNED + (_CHUNKED - _PLANNED) * len(done) / n_chunks
                catalog.update(connection, job_id, progress=max(share, resource.progress), retries=0)
        return len(done)

    def _finish(self, job_id: str, outcome: catalog.Draft | catalog.Creation) -> None:
        staged = catalog.stage(self.db, outcome)
        with _while_wanted(self.db, job_id) as (connection, resource):
            catalog.succeed(connection, resource, outcome, staged)


def fail(db: Database, job_id: str, problem: Problem) -> None:
    with suppress(Stopped), _while_wanted(db, job_id) as (connection, resource):
        catalog.abandon(connection, resource, "failed", problem.model_dump_json().encode())


def _wanted(connection: sa.Connection, job_id: str) -> Resource:
    resource = first(connection, SELECT.where(resources.c.id == job_id))
    if resource is None or resource.status not in UNFINISHED:
        raise Stopped
    return resource


@contextmanager
def _while_wanted(db: Database, job_id: str) -> Iterator[tuple[sa.Connection, Resource]]:
    with db.write() as connection:
        yield connection, _wanted(connection, job_id)


def _reporter(db: Database, job_id: str) -> Progress:
    due = time.monotonic() + _REPORT_SECONDS

    def report(share: float) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        # The work goes on while the database is away.
        with suppress(Unavailable, StorageFull), _while_wanted(db, job_id) as (connection, resource):
            if (share := min(round(float(share), 3), 0.999)) > resource.progress:
                catalog.update(connection, job_id, progress=share)
        due = time.monotonic() + _REPORT_SECONDS

    return report
