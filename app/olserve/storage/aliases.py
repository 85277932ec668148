"""Aliases: labels, such as `live`, that move between the versions of a model's name."""

import sqlalchemy as sa

from olserve.errors import NotFound
from olserve.storage.database import Database, note_change
from olserve.storage.resources import (
    ALIASED_KIND,
    ID,
    LIVE,
    NAME,
    Reference,
    Resource,
    locate,
    require_succeeded,
)
from olserve.storage.tables import aliases, resources
from olserve_core.errors import InputError

_SELECT = (
    sa.select(aliases.c.alias, resources.c.id, resources.c.name, resources.c.version)
    .join(resources, aliases.c.model == resources.c.id)
    .order_by(aliases.c.name, aliases.c.alias)
)


class Alias(Reference):
    """An alias, and the version that it points at."""

    alias: str


def point_alias(db: Database, ref: str, alias: str) -> Alias:
    with db.write() as connection:
        model = require_succeeded(locate(connection, ALIASED_KIND, ref))
        if model.name is None:
            raise InputError("unnamed_model", "Only a named model can have an alias. Fit it with a 'name'.")
        connection.execute(aliases.delete().where(aliases.c.name == model.name, aliases.c.alias == alias))
        connection.execute(aliases.insert().values(name=model.name, alias=alias, model=model.id))
        note_change(connection)
    return Alias(alias=alias, id=model.id, name=model.name, version=model.version)


def remove_alias(db: Database, ref: str, alias: str) -> None:
    """A bare name drops the alias wherever it points. A version drops it only from that version."""
    with db.write() as connection:
        if _is_bare_name(ref):
            owner = aliases.c.name == ref
        else:
            owner = aliases.c.model == locate(connection, ALIASED_KIND, ref).id
        if not connection.execute(aliases.delete().where(owner, aliases.c.alias == alias)).rowcount:
            raise NotFound("not_found", f"Model '{ref}' has no alias '{alias}'.")
        note_change(connection)


def list_aliases(db: Database, ref: str | None = None) -> list[Alias]:
    """Every alias of the model's name, or of any."""
    query = _SELECT
    with db.read() as connection:
        if ref is not None:
            name = locate(connection, ALIASED_KIND, f"{ref}@latest" if _is_bare_name(ref) else ref).name
            query = query.where(aliases.c.name == name)
        return [Alias(**row) for row in connection.execute(query).mappings()]


def resolve_with_synonyms(db: Database, ref: str) -> tuple[Resource, list[str]]:
    """The model that `ref` means, and every reference that now means it."""
    with db.read() as connection:
        model = require_succeeded(locate(connection, ALIASED_KIND, ref))
        if model.name is None:
            return model, [model.id]
        tags = list(connection.scalars(sa.select(aliases.c.alias).where(aliases.c.model == model.id)))
        if locate(connection, ALIASED_KIND, f"{model.name}@latest").id == model.id:
            tags.append("latest")
    bare = [model.name] if LIVE in tags else []
    return model, [model.id, model.ref, *bare, *(f"{model.name}@{tag}" for tag in tags)]


def model_refs(db: Database) -> dict[str, str]:
    """Each stored model's `Resource.ref`, by its id."""
    query = sa.select(resources.c.id, resources.c.name, resources.c.version)
    with db.read() as connection:
        rows = connection.execute(query.where(resources.c.kind == ALIASED_KIND))
        return {row.id: f"{row.name}@{row.version}" if row.version else row.id for row in rows}


def aliases_of_names(db: Database, models: list[Resource]) -> list[Alias]:
    """Every alias of these models' names, whichever version it points at."""
    query = _SELECT.where(aliases.c.name.in_({model.name or "" for model in models}))
    with db.read() as connection:
        return [Alias(**row) for row in connection.execute(query).mappings()]


def _is_bare_name(ref: str) -> bool:
    return bool(NAME.fullmatch(ref)) and not ID.fullmatch(ref)
