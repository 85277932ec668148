"""What the front page lists. It reads a fixed number of rows, however many are stored."""

from dataclasses import dataclass

import msgspec

from olserve.storage.aliases import live_versions
from olserve.storage.database import Database
from olserve.storage.resources import ALIASED_KIND, Resource, list_page
from olserve.web.paging import PageRequest
from olserve_core.metrics import Metrics

_NEWEST = {"model": 25, "dataset": 10, "selection": 5, "validation": 5, "comparison": 5, "simulation": 5}


class _Link(msgspec.Struct):
    id: str
    name: str | None
    version: int | None


class _Fit(msgspec.Struct):
    n_obs: int
    r_squared: float | None


class Gist(msgspec.Struct):
    """The few members of any kind of result that a list shows. Decoding skips the rest."""

    formula: str | None = None
    method: str | None = None
    model: _Link | None = None
    dataset: _Link | None = None
    fit: _Fit | None = None
    metrics: Metrics | None = None
    n_rows: int | None = None
    columns: list[msgspec.Raw] = []


@dataclass(frozen=True)
class Entry:
    resource: Resource
    gist: Gist
    live: int | None
    """The version that serves under a model's name."""


@dataclass(frozen=True)
class Shelf:
    kind: str
    entries: list[Entry]
    older: int | None


def shelves(db: Database, only: str | None, page: PageRequest) -> list[Shelf]:
    """The kinds that have anything, newest first."""
    if only:
        return [_shelf(db, only, page)]
    found = (_shelf(db, kind, PageRequest(limit, None)) for kind, limit in _NEWEST.items())
    return [shelf for shelf in found if shelf.entries]


def _shelf(db: Database, kind: str, page: PageRequest) -> Shelf:
    found, older = list_page(db, kind, page.limit, page.cursor, None, None)
    live = live_versions(db, found) if kind == ALIASED_KIND else {}
    entries = [
        Entry(each, msgspec.json.decode(each.result, type=Gist), live.get(each.name)) for each in found
    ]
    return Shelf(kind, entries, older)
