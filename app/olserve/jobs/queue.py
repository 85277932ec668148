"""Putting jobs on the DBOS queue, and stopping them."""

from contextlib import suppress

import sqlalchemy as sa
lazy from dbos import DBOSClient, DBOSPortableJSONSerializer  # half a second that a restart cannot spare

from olserve.context import Context
from olserve.errors import StorageFull, TooMany, Unavailable
from olserve.jobs.definition import Admission
from olserve.storage import catalog
from olserve.storage.database import Database
from olserve.storage.resources import UNFINISHED, Resource, by_id, locate
from olserve.storage.tables import resources

APPLICATION = "olserve"
# DBOS runs a workflow only on its own version, so this changes with the format of jobs, not with the code.
JOB_FORMAT = "1"
WORKFLOW = "task"
# Chunks have a queue of their own, so that a long bootstrap holds up no other job.
JOB_QUEUE, CHUNK_QUEUE = "jobs", "chunks"
_UNFINISHED_KINDS = (
    sa.select(resources.c.kind, resources.c.status).where(resources.c.status.in_(UNFINISHED)).distinct()
)


def queue_client(context: Context) -> DBOSClient:
    return DBOSClient(
        system_database_engine=context.db.engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )


def enqueue(
    context: Context, kind: str, name: str | None, work: Admission, idempotency: catalog.Idempotency | None
) -> Resource:
    """Create the resource and queue its job, in one transaction."""
    client = context.shared(queue_client)
    request = work.request.model_dump_json(exclude_unset=True, by_alias=True).encode()
    with context.db.write() as connection:
        if earlier := catalog.replay(connection, idempotency):
            return catalog.announce(connection, earlier)
        require_room(context, count_unfinished(connection))
        resource = catalog.insert(connection, kind, name, work.uses, idempotency, request)
        enqueue_task(client, connection, resource.id)
    return resource


def require_room(context: Context, lengths: dict[str, int]) -> None:
    if sum(lengths.values()) >= (limit := context.settings.max_queued_jobs):
        raise TooMany(
            "queue_full", f"The queue holds its limit of {limit:,} jobs. Try again later, or cancel some."
        )


def enqueue_task(
    client: DBOSClient, connection: sa.Connection, job_id: str, chunk: int | None = None
) -> None:
    client.enqueue_in_transaction(
        connection,
        {
            "workflow_name": WORKFLOW,
            "queue_name": JOB_QUEUE if chunk is None else CHUNK_QUEUE,
            "workflow_id": job_id if chunk is None else f"{job_id}/{chunk}",
            "app_version": JOB_FORMAT,
            "priority": 1 + (chunk or 0),  # jobs take turns, so a short one does not wait for a long one
        },
        job_id,
        chunk,
    )


def count_unfinished(connection: sa.Connection) -> dict[str, int]:
    query = sa.select(resources.c.status, sa.func.count().label("jobs")).where(
        resources.c.status.in_(UNFINISHED)
    )
    counts = connection.execute(query.group_by(resources.c.status))
    return dict.fromkeys(UNFINISHED, 0) | {row.status: row.jobs for row in counts}


def queue_lengths(db: Database) -> dict[str, int]:
    with db.read() as connection:
        return count_unfinished(connection)


def unfinished_kinds(db: Database) -> list[tuple[str, str]]:
    with db.read() as connection:
        return [(row.kind, row.status) for row in connection.execute(_UNFINISHED_KINDS)]


def cancel(db: Database, kind: str, ref: str) -> Resource:
    """The job's next report of progress finds the new status and raises. Finished work stays as it is."""
    with db.write() as connection:
        resource = locate(connection, kind, ref, usable=False)
        if resource.status not in UNFINISHED:
            return resource
        return catalog.abandon(connection, resource, "cancelled", None)


def conclude_wait(db: Database, job_id: str, keep: bool) -> Resource:
    """The job as its POST reports it. Unless `keep`, a failure that no client knew of is erased."""
    with db.write() as connection:
        resource = by_id(connection, job_id)
        if keep or resource.status in UNFINISHED:
            return catalog.announce(connection, resource)
        if resource.status == "failed":
            connection.execute(resources.delete().where(resources.c.id == job_id, ~resources.c.announced))
        return resource


def keep_if_failed(db: Database, job_ids: list[str]) -> None:
    """Someone has seen these jobs, and will want the reason if they fail. That costs them no version."""
    unannounced = resources.c.id.in_(job_ids) & ~resources.c.announced
    with db.read() as connection:
        if connection.scalar(sa.select(resources.c.id).where(unannounced).limit(1)) is None:
            return
    with suppress(Unavailable, StorageFull), db.write() as connection:
        connection.execute(resources.update().where(unannounced).values(announced=True))


def request_of(db: Database, job_id: str) -> bytes | None:
    with db.read() as connection:
        return connection.scalar(sa.select(resources.c.request).where(resources.c.id == job_id))
