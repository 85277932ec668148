"""The front page, and lists of resources. It reads a fixed number of rows, however many are stored."""

from dataclasses import dataclass

import msgspec
from fastapi.responses import HTMLResponse

from olserve.context import Context
from olserve.jobs.queue import keep_if_failed
from olserve.pages.rendering import Visit
from olserve.storage.aliases import Alias, aliases_of_names
from olserve.storage.database import Database
from olserve.storage.resources import ALIASED_KIND, LIVE, Resource, list_page, list_unfinished
from olserve.web.paging import PageRequest

_STUDIES = ("evaluation", "score", "comparison", "validation", "selection", "simulation")
_NEWEST = {"model": 25, "dataset": 10} | dict.fromkeys(_STUDIES, 5)
_MOST_RUNNING = 25


class Link(msgspec.Struct):
    id: str
    name: str | None
    version: int | None


class _Fit(msgspec.Struct):
    n_obs: int
    r_squared: float | None


class _Errors(msgspec.Struct):
    mdape: float | None


class _Ranked(msgspec.Struct):
    model: Link


class Gist(msgspec.Struct):
    """The few members of any kind of result that a list shows. Decoding skips the rest."""

    formula: str | None = None
    method: str | None = None
    model: Link | None = None
    dataset: Link | None = None
    fit: _Fit | None = None
    metrics: _Errors | None = None
    n_rows: int | None = None
    columns: list[msgspec.Raw] = []
    ranking: list[_Ranked] = []
    excluded: list[msgspec.Raw] | None = None
    """Only an automatic model has this."""


@dataclass(frozen=True)
class Entry:
    resource: Resource
    gist: Gist
    aliases: list[str]
    live: Alias | None
    """The version that serves under a model's name."""

    @property
    def is_live(self) -> bool:
        return LIVE in self.aliases

    @property
    def can_go_live(self) -> bool:
        return self.resource.name is not None and not self.is_live


@dataclass(frozen=True)
class Shelf:
    kind: str
    entries: list[Entry]
    older: int | None


def front(context: Context, visit: Visit, only: str | None, page: PageRequest) -> HTMLResponse:
    pages = {only: page} if only else {kind: PageRequest(limit, None) for kind, limit in _NEWEST.items()}
    shelves = [_shelf(context.db, kind, page) for kind, page in pages.items()]
    running = list_unfinished(context.db, _MOST_RUNNING)
    keep_if_failed(context.db, [job.id for job in running])
    return visit.render(
        "overview.html", running=running, shelves=[shelf for shelf in shelves if shelf.entries], only=only
    )


def entries_of(db: Database, resources: list[Resource]) -> list[Entry]:
    models = [each for each in resources if each.kind == ALIASED_KIND]
    aliases = aliases_of_names(db, models) if models else []
    live = {alias.name: alias for alias in aliases if alias.alias == LIVE}
    return [
        Entry(
            each,
            msgspec.json.decode(each.result, type=Gist),
            [alias.alias for alias in aliases if alias.id == each.id],
            live.get(each.name) if each.kind == ALIASED_KIND else None,
        )
        for each in resources
    ]


def entry_of(db: Database, resource: Resource) -> Entry:
    return entries_of(db, [resource])[0]


def _shelf(db: Database, kind: str, page: PageRequest) -> Shelf:
    found, older = list_page(db, kind, page.limit, page.cursor, None, None)
    return Shelf(kind, entries_of(db, found), older)
