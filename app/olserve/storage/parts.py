"""Large binary parts of a resource, such as a dataset's Parquet chunks or a model's document.

A feature writes them through `Draft.parts`, and reads them with `read_part(db, resource, "model.json")`.
They go in short transactions under a fresh bundle id, and show only once a resource owns that bundle.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from olserve.errors import NotFound, StorageFull, Unavailable
from olserve.storage.database import Database
from olserve.storage.resources import Resource
from olserve.storage.tables import loose_bundles, parts, resources

SEGMENT_BYTES = 4 << 20
ORPHAN_SECONDS = 120
_SEGMENTS_PER_DELETE = 8

Part = tuple[str, bytes | memoryview]
_Segment = tuple[str, int, memoryview]


@dataclass(frozen=True)
class Staged:
    bundle: str
    is_loose: bool
    tail: list[_Segment]
    """Not yet written. A small resource has nothing else, and is stored in one transaction."""


def new_bundle() -> str:
    return secrets.token_hex(12)


def read_part(db: Database, resource: Resource, key: str) -> bytes:
    query = sa.select(parts.c.data).where(parts.c.bundle == resource.bundle, parts.c.key == key)
    segments: list[bytes] = []
    with db.read() as connection:
        while not segments or len(segments[-1]) == SEGMENT_BYTES:
            segment = connection.scalar(query.where(parts.c.segment == len(segments)))
            if segment is None:
                raise _deleted(resource)
            segments.append(segment)
    return b"".join(segments)


def part_keys(db: Database, resource: Resource) -> list[str]:
    """In code-point order, so pad the numbers in them."""
    with db.read() as connection:
        keys = keys_in(connection, resource.bundle)
        if not connection.scalar(sa.select(resources.c.id).where(resources.c.id == resource.id)):
            raise _deleted(resource)
    return keys


def all_part_keys(db: Database) -> set[str]:
    with db.read() as connection:
        return set(connection.scalars(sa.select(parts.c.key).where(parts.c.segment == 0).distinct()))


def keys_in(connection: sa.Connection, bundle: str) -> list[str]:
    query = sa.select(parts.c.key).where(parts.c.bundle == bundle, parts.c.segment == 0)
    return sorted(connection.scalars(query))


def add_part(connection: sa.Connection, bundle: str, part: Part) -> None:
    _insert(connection, bundle, list(_segments([part])))


def stage(db: Database, new_parts: Iterable[Part]) -> Staged:
    bundle = new_bundle()
    try:
        return _stage(db, bundle, new_parts)
    except StorageFull:
        db.despite_full_disk(lambda: _give_up(db, bundle))
        raise


def _give_up(db: Database, bundle: str) -> None:
    with db.write() as connection:
        connection.execute(
            loose_bundles.update().where(loose_bundles.c.bundle == bundle).values(touched_at=0)
        )
    sweep(db)


def _stage(db: Database, bundle: str, new_parts: Iterable[Part]) -> Staged:
    is_loose = False
    size = 0
    tail: list[_Segment] = []
    for segment in _segments(new_parts):
        tail.append(segment)
        size += len(segment[2])
        if size >= SEGMENT_BYTES:
            db.require_room(size)
            with db.write(exclusive=False) as connection:
                if is_loose:
                    _while_fresh(connection, loose_bundles.update().values(touched_at=time.time()), bundle)
                else:
                    connection.execute(loose_bundles.insert().values(bundle=bundle, touched_at=time.time()))
                _insert(connection, bundle, tail)
            is_loose = True
            size = 0
            tail = []
    db.require_room(size)
    return Staged(bundle, is_loose, tail)


def adopt(connection: sa.Connection, staged: Staged) -> None:
    """Complete a bundle, in the transaction that gives it to a resource."""
    if staged.is_loose:
        _while_fresh(connection, loose_bundles.delete(), staged.bundle)
    _insert(connection, staged.bundle, staged.tail)


def release(connection: sa.Connection, bundle: str) -> None:
    """Delete a bundle, as it is taken from its resource. A large one is left for `sweep`."""
    count = connection.execute(sa.select(sa.func.count()).where(parts.c.bundle == bundle)).scalar_one()
    if count > _SEGMENTS_PER_DELETE:
        connection.execute(loose_bundles.insert().values(bundle=bundle, touched_at=0))
    elif count:
        connection.execute(parts.delete().where(parts.c.bundle == bundle))


def sweep(db: Database) -> None:
    """Delete the bundles that were released, or whose writer has failed or died, and free their room."""
    stale = loose_bundles.c.touched_at < time.time() - ORPHAN_SECONDS
    with db.read() as connection:
        bundles = connection.scalars(sa.select(loose_bundles.c.bundle).where(stale)).all()
    for bundle in bundles:
        this = loose_bundles.c.bundle == bundle
        with db.write() as connection:
            if not connection.execute(
                loose_bundles.update().where(this, stale).values(touched_at=0)
            ).rowcount:
                continue
        key = sa.tuple_(parts.c.key, parts.c.segment)
        few = (
            sa.select(parts.c.key, parts.c.segment)
            .where(parts.c.bundle == bundle)
            .limit(_SEGMENTS_PER_DELETE)
        )
        deleted = True
        while deleted:
            with db.write(exclusive=False) as connection:
                batch = parts.delete().where(parts.c.bundle == bundle, key.in_(few))
                deleted = connection.execute(batch).rowcount > 0
        with db.write() as connection:
            if not keys_in(connection, bundle):
                connection.execute(loose_bundles.delete().where(this))
    db.reclaim()


def _segments(new_parts: Iterable[Part]) -> Iterator[_Segment]:
    """A part ends with a short segment, if need be an empty one, so a reader knows that it has them all."""
    for key, data in new_parts:
        view = memoryview(data).cast("B")
        for number, start in enumerate(range(0, len(view) + 1, SEGMENT_BYTES)):
            yield key, number, view[start : start + SEGMENT_BYTES]


def _insert(connection: sa.Connection, bundle: str, segments: list[_Segment]) -> None:
    for key, number, data in segments:
        connection.execute(parts.insert(), {"bundle": bundle, "key": key, "segment": number, "data": data})


def _while_fresh(connection: sa.Connection, statement: sa.Update | sa.Delete, bundle: str) -> None:
    fresh = statement.where(loose_bundles.c.bundle == bundle, loose_bundles.c.touched_at > 0)
    if not connection.execute(fresh).rowcount:
        raise Unavailable("write_stalled", "Storing this stalled for too long and was given up. Try again.")


def _deleted(resource: Resource) -> NotFound:
    return NotFound("not_found", f"The {resource.label} has been deleted.")
