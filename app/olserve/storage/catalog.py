"""Storing and deleting resources: versions, the `live` rule, what uses what, and idempotency keys.

A resource can use only what existed before it, or what it created. So uses never form a cycle, and
deleting the users first always works.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa
from pydantic_core import to_json

from olserve.errors import Conflict, NotFound
from olserve.storage import parts
from olserve.storage.database import Database, note_change
from olserve.storage.parts import Part
from olserve.storage.resources import (
    ALIASED_KIND,
    LIVE,
    SELECT,
    Resource,
    Status,
    by_id,
    locate,
    new_id,
)
from olserve.storage.tables import aliases, names, resources, uses
from olserve_core.errors import InputError, listing


@dataclass(frozen=True)
class Draft:
    """A resource that is ready to be stored."""

    result: object
    """A pydantic model or a dataclass, whose fields follow `id`, `name`, `status` and so on in replies.
    NaN and infinity become null."""
    parts: Iterable[Part] = ()
    """(key, bytes) pairs. A generator is stored as it goes, and never held whole."""
    uses: Collection[str] = ()
    """Ids of the resources that must not be deleted before this one."""


@dataclass(frozen=True)
class Creation:
    """Work whose success also creates another resource, in the same commit. The work then uses it."""

    kind: str
    name: str | None
    draft: Draft
    result: Callable[[Resource], object]
    """The work's own result, given the new resource's id and version. It runs inside the transaction."""


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: str


def store(
    db: Database,
    kind: str,
    name: str | None,
    outcome: Draft | Creation,
    used: Collection[str] = (),
    idempotency: Idempotency | None = None,
) -> Resource:
    """Store finished work, all or nothing."""
    staged = stage(db, outcome)
    with db.write() as connection:
        return replay(connection, idempotency) or succeed(
            connection, insert(connection, kind, name, used, idempotency), outcome, staged
        )


def stage(db: Database, outcome: Draft | Creation) -> parts.Staged:
    return parts.stage(db, (outcome.draft if isinstance(outcome, Creation) else outcome).parts)


def replay(connection: sa.Connection, idempotency: Idempotency | None) -> Resource | None:
    """The resource that this key made before."""
    if idempotency is None:
        return None
    query = SELECT.add_columns(resources.c.fingerprint).where(resources.c.idempotency_key == idempotency.key)
    row = connection.execute(query).first()
    if row is not None and row.fingerprint != idempotency.fingerprint:
        message = "This Idempotency-Key was used for a different request. Send a new key."
        raise InputError("idempotency_key_reused", message)
    return None if row is None else Resource(*row[:-1])


def seen_before(db: Database, idempotency: Idempotency | None) -> Resource | None:
    if idempotency is None:
        return None
    with db.read() as connection:
        return replay(connection, idempotency)


def insert(
    connection: sa.Connection,
    kind: str,
    name: str | None,
    used: Collection[str] = (),
    idempotency: Idempotency | None = None,
    request: bytes | None = None,
) -> Resource:
    """Add a queued resource. It has no version yet, so that bad input costs none."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    resource = Resource(new_id(kind), kind, name, None, "queued", 0.0, now, parts.new_bundle(), None, b"{}")
    row = asdict(resource) | {"announced": False, "retries": 0, "request": request}
    if idempotency:
        row |= {"idempotency_key": idempotency.key, "fingerprint": idempotency.fingerprint}
    connection.execute(resources.insert(), row)
    _link(connection, resource, used)
    return resource


def announce(connection: sa.Connection, resource: Resource) -> Resource:
    """Give a resource its version, as a client is about to learn of it."""
    if resource.name is not None and resource.version is None:
        bump = names.update().where(_named(resource)).values(last_version=names.c.last_version + 1)
        version = connection.scalar(bump.returning(names.c.last_version))
        if version is None:
            row = {"kind": resource.kind, "name": resource.name, "last_version": 1, "has_succeeded": False}
            connection.execute(names.insert(), row)
        resource = replace(resource, version=version or 1)
    update(connection, resource.id, announced=True, version=resource.version)
    return resource


def succeed(
    connection: sa.Connection, resource: Resource, outcome: Draft | Creation, staged: parts.Staged
) -> Resource:
    if isinstance(outcome, Creation):
        created = succeed(connection, insert(connection, outcome.kind, outcome.name), outcome.draft, staged)
        outcome = Draft(outcome.result(created), uses=[created.id])
        staged = parts.Staged(parts.new_bundle(), is_loose=False, tail=[])
    parts.release(connection, resource.bundle)
    parts.adopt(connection, staged)
    _link(connection, resource, outcome.uses)
    resource = announce(connection, resource)
    result = to_json(outcome.result, inf_nan_mode="null")
    update(connection, resource.id, status="succeeded", progress=1.0, bundle=staged.bundle, result=result)
    if resource.name is not None:
        first_success = names.update().where(_named(resource), ~names.c.has_succeeded)
        is_first = connection.execute(first_success.values(has_succeeded=True)).rowcount
        if resource.kind == ALIASED_KIND and is_first:
            connection.execute(aliases.insert(), {"name": resource.name, "alias": LIVE, "model": resource.id})
        note_change(connection)
    return replace(resource, status="succeeded", progress=1.0, bundle=staged.bundle, result=result)


def abandon(connection: sa.Connection, resource: Resource, status: Status, error: bytes | None) -> Resource:
    """End unfinished work without a result. It no longer uses anything."""
    parts.release(connection, resource.bundle)
    connection.execute(uses.delete().where(uses.c.user_id == resource.id))
    update(connection, resource.id, status=status, error=error, bundle=parts.new_bundle())
    return by_id(connection, resource.id)


def update(connection: sa.Connection, resource_id: str, **values: object) -> None:
    connection.execute(resources.update().where(resources.c.id == resource_id), values)


def delete(db: Database, kind: str, ref: str) -> None:
    """Unfinished work stops when it finds itself gone. Large parts are left for `parts.sweep`."""
    with db.write() as connection:
        resource = locate(connection, kind, ref, usable=False)
        _require_unused(connection, resource)
        parts.release(connection, resource.bundle)
        connection.execute(uses.delete().where(uses.c.user_id == resource.id))
        connection.execute(resources.delete().where(resources.c.id == resource.id))
        note_change(connection)


def _require_unused(connection: sa.Connection, resource: Resource) -> None:
    user_ids = connection.scalars(sa.select(uses.c.user_id).where(uses.c.used_id == resource.id)).all()
    labels = connection.scalars(sa.select(aliases.c.alias).where(aliases.c.model == resource.id)).all()
    reasons = []
    if user_ids:
        users = [by_id(connection, user).label for user in user_ids[:5]] + list(user_ids[5:])
        reasons.append(f"is used by {listing(users)}, which must be deleted first")
    if labels:
        path = f"/v1/models/{resource.ref}/aliases/{labels[0]}"
        reasons.append(f"has the alias {listing([repr(a) for a in labels])}: move it, or DELETE {path}")
    if reasons:
        raise Conflict("in_use", f"The {resource.label} {', and '.join(reasons)}.")


def _link(connection: sa.Connection, user: Resource, used: Collection[str]) -> None:
    if not used:
        return
    wanted = set(used) - set(connection.scalars(sa.select(uses.c.used_id).where(uses.c.user_id == user.id)))
    for used_id in wanted:
        if not connection.scalar(sa.select(resources.c.id).where(resources.c.id == used_id)):
            raise NotFound("not_found", f"'{used_id}' was deleted while this {user.kind} was being made.")
        connection.execute(uses.insert(), {"user_id": user.id, "used_id": used_id})


def _named(resource: Resource) -> sa.ColumnElement[bool]:
    return (names.c.kind == resource.kind) & (names.c.name == resource.name)
