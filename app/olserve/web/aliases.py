"""Routes that promote a version of a model."""

from typing import Annotated

from fastapi import Path
from pydantic import AfterValidator

from olserve.feature import Feature
from olserve.storage import aliases
from olserve.storage.aliases import Alias
from olserve.storage.resources import ALIAS
from olserve.web.paging import Page, PageRequest, Paging
from olserve.web.routing import AppContext, Ref, api_router

router = api_router("models")
FEATURE = Feature(router)


def _check_alias(alias: str) -> str:
    if not ALIAS.fullmatch(alias):
        raise ValueError("an alias is a letter, then up to 63 letters, digits and '_.-', and not 'latest'")
    return alias


AliasName = Annotated[str, AfterValidator(_check_alias), Path(examples=["live"])]


@router.get("/v1/aliases")
def list_all_aliases(context: AppContext, page: Paging) -> Page[Alias]:
    """The aliases of all models, by name."""
    return _page(aliases.list_aliases(context.db), page)


@router.get("/v1/models/{ref}/aliases")
def list_aliases(context: AppContext, ref: Ref, page: Paging) -> Page[Alias]:
    """Every alias of this model's name."""
    return _page(aliases.list_aliases(context.db, ref), page)


def _page(found: list[Alias], page: PageRequest) -> Page[Alias]:
    start, stop, following = page.window(len(found))
    return Page(items=found[start:stop], next=str(following) if following else None)


@router.put("/v1/models/{ref}/aliases/{alias}")
def point_alias(context: AppContext, ref: Ref, alias: AliasName) -> Alias:
    """Point an alias at this version. A bare model name means its `live` alias."""
    return aliases.point_alias(context.db, ref, alias)


@router.delete("/v1/models/{ref}/aliases/{alias}", status_code=204)
def remove_alias(context: AppContext, ref: Ref, alias: AliasName) -> None:
    """Remove an alias, so that its version can be deleted."""
    context.db.despite_full_disk(lambda: aliases.remove_alias(context.db, ref, alias))
