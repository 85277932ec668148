"""The worker process: DBOS takes tasks from the queues, and an `Executor` runs them."""

import fcntl
import logging
import os
import secrets
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dbos import DBOS, DBOSPortableJSONSerializer

from olserve.context import Context
from olserve.errors import problem_of
from olserve.feature import Feature, start_features
from olserve.jobs import queue
from olserve.jobs.definition import FanOut, Job
from olserve.jobs.execution import WORKER_DIED, Executor, fail
from olserve.jobs.takeover import BEAT_SECONDS, Heartbeat
from olserve.storage import sqlite

log = logging.getLogger(__name__)

DRAIN_SECONDS = 5
_POLL_SECONDS = 0.04
_CHUNKS_AT_ONCE = 2  # the kernels are threaded already; a second chunk fills the gaps


def work(context: Context, features: Sequence[Feature], stop: threading.Event) -> None:
    """Run jobs until `stop` is set. What has not ended soon after that is left to the next worker."""
    worker_id, slot = _claim_identity(context.settings.cache_dir / "workers")
    heartbeat = Heartbeat(context.db, worker_id)
    heartbeat.beat()  # before taking any task, so that no task belongs to an unknown worker
    jobs = {job.kind: job for feature in features for job in feature.jobs}
    executor = Executor(context, jobs)
    _launch(context, executor, worker_id)
    context.in_background(lambda: _wake_queues(context, jobs), every=_POLL_SECONDS)
    context.in_background(lambda: _take_over(heartbeat, slot), every=BEAT_SECONDS)
    context.in_background(lambda: _clear_ended_tasks(context), after=10, every=10)
    start_features(context, features, warm_after=0)
    log.info("worker started", extra={"fields": {"worker": worker_id, "pid": os.getpid()}})
    stop.wait()
    context.close()
    DBOS.destroy(workflow_completion_timeout_sec=DRAIN_SECONDS)
    executor.excuse_running()


def _launch(context: Context, executor: Executor, worker_id: str) -> None:
    DBOS(
        config={
            "name": queue.APPLICATION,
            "system_database_url": context.db.queue_url(),
            "db_engine_kwargs": {"connect_args": {"factory": sqlite.Connection}} if context.db.file else None,
            "sys_db_pool_size": 8,
            "application_version": queue.JOB_FORMAT,
            "executor_id": worker_id,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
        }
    )

    @DBOS.step(name="execute")
    def execute(job_id: str, chunk: int | None) -> None:
        status = DBOS.get_workflow_status(str(DBOS.workflow_id))
        executor.execute(job_id, chunk, interrupted=bool(status and (status.recovery_attempts or 0) > 1))

    # The executor gives up on a deadly job much sooner. This bound also counts the deaths of bystanders.
    @DBOS.workflow(name=queue.WORKFLOW, max_recovery_attempts=25)
    def task(job_id: str, chunk: int | None) -> None:
        execute(job_id, chunk)

    DBOS.launch()
    slots = {queue.JOB_QUEUE: context.settings.worker_jobs, queue.CHUNK_QUEUE: _CHUNKS_AT_ONCE}
    for name, at_once in slots.items():
        DBOS.register_queue(name, worker_concurrency=at_once)


def _wake_queues(context: Context, jobs: Mapping[str, Job]) -> None:
    """DBOS looks once a second. Having it look this often would keep an idle worker a tenth busy."""
    for kind, status in queue.unfinished_kinds(context.db):
        if status == "queued":
            DBOS.wake_queue(queue.JOB_QUEUE)
        elif kind in jobs and isinstance(jobs[kind].run, FanOut):
            DBOS.wake_queue(queue.CHUNK_QUEUE)


def _take_over(heartbeat: Heartbeat, slot: Path) -> None:
    silent = heartbeat.beat()
    with suppress(OSError):
        slot.touch()  # for a container's health check
    for dead in silent:
        if tasks := DBOS.recover_workflows([dead]):
            log.warning("took over tasks", extra={"fields": {"worker": dead, "tasks": len(tasks)}})
        elif not DBOS.list_workflows(status="PENDING", executor_id=dead, limit=1):  # it swallows errors
            heartbeat.forget(dead)


def _clear_ended_tasks(context: Context) -> None:
    """The result is in the resource, so DBOS's record can go. A task that DBOS gave up on fails its job."""
    ended = DBOS.list_workflows(
        status=["SUCCESS", "ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"],
        limit=1000,
        load_input=False,
        load_output=False,
    )
    for task in ended:
        if task.status != "SUCCESS":
            fail(context.db, task.workflow_id.partition("/")[0], problem_of(WORKER_DIED))
    if ended:
        DBOS.delete_workflows([task.workflow_id for task in ended])


def _claim_identity(folder: Path) -> tuple[str, Path]:
    """The id of an earlier worker on this machine, if one has ended: DBOS then resumes its tasks at once."""
    folder.mkdir(parents=True, exist_ok=True)
    slot = 0
    while True:
        handle = os.open(folder / str(slot), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the process ends
        except BlockingIOError:
            os.close(handle)
            slot += 1
            continue
        if not os.fstat(handle).st_size:
            os.write(handle, secrets.token_hex(8).encode())
        return f"{socket.gethostname()}-{os.pread(handle, 16, 0).decode()}", folder / str(slot)
