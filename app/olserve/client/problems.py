"""The client's one exception."""

from collections.abc import Mapping
from typing import Any, Self

lazy import httpx


class Problem(Exception):
    """Why a request, a job or a row failed. `status` is None if the failure has no HTTP status.

    `json` holds all the members of the server's problem, such as a formula's `position`.
    """

    def __init__(
        self, code: str, detail: str, status: int | None = None, json: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(code, detail, status, json)
        self.code, self.detail, self.status = code, detail, status
        self.json = json or {"status": status, "code": code, "detail": detail}

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"

    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> Self:
        return cls(json["code"], json["detail"], json["status"], json)

    @classmethod
    def from_reply(cls, reply: httpx.Response) -> Self:
        if reply.headers.get("content-type") == "application/problem+json":
            try:
                return cls.from_json(reply.json())
            except ValueError, KeyError:
                pass
        detail = (
            f"{address(reply.url)} answered {reply.status_code} {reply.reason_phrase}, and not as olserve "
            "does. Check the URL, and any proxy."
        )
        return cls("unexpected_reply", detail, reply.status_code)


def address(url: httpx.URL) -> str:
    """Without any password."""
    return f"{url.scheme}://{url.netloc.decode()}"
