"""The one form of lists. For rows that never change, the cursor is an offset:

def rows(page: Paging) -> Response:
    start, stop, following = page.window(n_rows)
    return page_reply(msgspec.json.encode(records[start:stop]), following)
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Response
from pydantic import BaseModel, Field

from olserve.web.routing import json_reply

MAX_LIMIT = 10_000


class Page[T](BaseModel):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")


@dataclass(frozen=True)
class PageRequest:
    limit: int
    cursor: int | None

    def window(self, length: int) -> tuple[int, int, int | None]:
        """Where this page starts and stops among `length` items, and the cursor of the next."""
        start = min(self.cursor or 0, length)
        stop = min(start + self.limit, length)
        return start, stop, stop if stop < length else None


async def _page_request(
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 100,
    cursor: Annotated[
        str | None, Query(pattern="^[0-9]{1,18}$", description="The last page's `next`.")
    ] = None,
) -> PageRequest:
    return PageRequest(limit, None if cursor is None else int(cursor))


Paging = Annotated[PageRequest, Depends(_page_request)]


def page_reply(items: bytes, following: int | None) -> Response:
    """`items` is a JSON array."""
    cursor = b"null" if following is None else b'"%d"' % following
    return json_reply(b'{"items":%b,"next":%b}' % (items, cursor))
