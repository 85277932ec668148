"""Reading stored resources of every kind.

dataset = resolve(context.db, "dataset", "ames@2")  # or an id, "ames@latest" or "ames"
summary = DatasetSummary.model_validate_json(dataset.result)
"""

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from olserve.errors import Conflict, NotFound
from olserve.storage.database import Database
from olserve.storage.tables import aliases, resources, uses

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
ALIASED_KIND = "model"
LIVE = "live"

ID = re.compile(r"[a-z]+_[0-9a-f]{24}")
NAME = re.compile(r"\w([\w .-]{0,126}[\w.-])?")
ALIAS = re.compile(r"(?!latest$)[A-Za-z][A-Za-z0-9_.-]{0,63}")
_VERSION = re.compile(r"[0-9]{1,9}")


@dataclass(frozen=True, slots=True)
class Resource:
    id: str
    kind: str
    name: str | None
    version: int | None
    status: Status
    progress: float
    created_at: str
    bundle: str
    error: bytes | None
    result: bytes
    """The JSON object that the feature stored."""

    @property
    def ref(self) -> str:
        """The most readable reference that will always mean this resource."""
        return f"{self.name}@{self.version}" if self.version else self.id

    @property
    def label(self) -> str:
        return f"{self.kind} '{self.ref}'" + (f" ({self.id})" if self.version else "")


class Reference(BaseModel):
    """Which resource, and which version of its name."""

    id: str
    name: str | None
    version: int | None

    @classmethod
    def to(cls, resource: Resource) -> Reference:
        return cls(id=resource.id, name=resource.name, version=resource.version)


SELECT = sa.select(*(resources.c[field.name] for field in fields(Resource)))


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


def resolve(db: Database, kind: str, ref: str) -> Resource:
    """The resource that `ref` means, ready for use: 404 if there is none, 409 if it has not succeeded."""
    return require_succeeded(find(db, kind, ref))


def find(db: Database, kind: str, ref: str) -> Resource:
    """The resource that `ref` means, whatever its status."""
    with db.read() as connection:
        return locate(connection, kind, ref)


def locate(connection: sa.Connection, kind: str, ref: str, usable: bool = True) -> Resource:
    """`latest` is the newest version that succeeded if it should be `usable`, and else the newest."""
    query = SELECT.where(resources.c.kind == kind)
    missing = f"There is no {kind} '{ref[:200]}'. GET /v1/{kind}s lists them."
    name, at, tag = ref.partition("@")
    if ID.fullmatch(ref):
        found = first(connection, query.where(resources.c.id == ref))
    elif not NAME.fullmatch(name):
        found = None
    else:
        query = query.where(resources.c.name == name, resources.c.version.is_not(None))
        latest = query.order_by(resources.c.version.desc())
        tag = tag if at else LIVE if kind == ALIASED_KIND else "latest"
        if tag == "latest":
            succeeded = latest.where(resources.c.status == "succeeded")
            found = (first(connection, succeeded) if usable else None) or first(connection, latest)
        elif _VERSION.fullmatch(tag):
            found = first(connection, query.where(resources.c.version == int(tag)))
        elif kind == ALIASED_KIND and ALIAS.fullmatch(tag):
            target = sa.select(aliases.c.model).where(aliases.c.name == name, aliases.c.alias == tag)
            found = first(connection, SELECT.where(resources.c.id == target.scalar_subquery()))
            if found is None and (newest := first(connection, latest)):
                missing = (
                    f"Model '{name}' has no '{tag}' version. Name one, as in '{newest.ref}', "
                    f"or promote one with PUT /v1/models/{newest.ref}/aliases/{tag}."
                )
        else:
            found = None
    if found is None:
        raise NotFound("not_found", missing)
    return found


def first(connection: sa.Connection, query: sa.Select) -> Resource | None:
    row = connection.execute(query.limit(1)).first()
    return None if row is None else Resource(*row)


def by_id(connection: sa.Connection, resource_id: str) -> Resource:
    return locate(connection, resource_id.partition("_")[0], resource_id)


def require_succeeded(resource: Resource) -> Resource:
    if resource.status != "succeeded":
        remedy = "Wait for it to finish." if resource.status in UNFINISHED else "Use another."
        raise Conflict("not_ready", f"The {resource.label} has status '{resource.status}'. {remedy}")
    return resource


def statuses(db: Database, ids: Collection[str]) -> dict[str, Status]:
    """The status of each of these resources that still exists."""
    query = sa.select(resources.c.id, resources.c.status).where(resources.c.id.in_(list(ids)))
    with db.read() as connection:
        return {row.id: row.status for row in connection.execute(query)}


def list_unfinished(db: Database, limit: int) -> list[Resource]:
    """Work of every kind that is queued or running, oldest first."""
    query = SELECT.where(resources.c.status.in_(UNFINISHED)).order_by(resources.c.position)
    with db.read() as connection:
        return [Resource(*row) for row in connection.execute(query.limit(limit))]


def list_users(db: Database, used: Resource, limit: int) -> list[Resource]:
    """What was made from a resource, and so keeps it from being deleted. Newest first."""
    query = SELECT.join(uses, uses.c.user_id == resources.c.id).where(uses.c.used_id == used.id)
    with db.read() as connection:
        rows = connection.execute(query.order_by(resources.c.position.desc()).limit(limit))
        return [Resource(*row) for row in rows]


def list_references(db: Database, kind: str, limit: int) -> list[Reference]:
    """The newest that are ready for use, without the cost of their results."""
    query = sa.select(resources.c.id, resources.c.name, resources.c.version)
    query = query.where(resources.c.kind == kind, resources.c.status == "succeeded")
    with db.read() as connection:
        rows = connection.execute(query.order_by(resources.c.position.desc()).limit(limit))
        return [Reference(**row) for row in rows.mappings()]


def list_page(
    db: Database, kind: str, limit: int, cursor: int | None, name: str | None, status: Status | None
) -> tuple[list[Resource], int | None]:
    """A page of resources, newest first, and the cursor of the next one."""
    query = SELECT.add_columns(resources.c.position).where(resources.c.kind == kind)
    if cursor is not None:
        query = query.where(resources.c.position <= cursor)
    if name is not None:
        query = query.where(resources.c.name == name)
    if status is not None:
        query = query.where(resources.c.status == status)
    with db.read() as connection:
        rows = connection.execute(query.order_by(resources.c.position.desc()).limit(limit + 1)).all()
    return [Resource(*row[:-1]) for row in rows[:limit]], rows[limit].position if len(rows) > limit else None
