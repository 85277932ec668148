"""What routes are made of.

    router = api_router("datasets")

    class DeriveRequest(RequestModel):
        name: Name | None = None

    @router.get("/v1/datasets/{ref}/rows")
    def rows(context: AppContext, ref: Ref, page: Paging) -> Page[Row]: ...

A route that touches the database is a plain `def`, which FastAPI runs in a thread.
"""

from collections.abc import Callable, Coroutine, Iterator
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from olserve.context import Context
from olserve.storage.resources import ID, NAME
from olserve_core.errors import InputError, did_you_mean

_ANYTHING = msgspec.json.Decoder()


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _check_name(name: str) -> str:
    if ID.fullmatch(name):
        raise ValueError("a name cannot have the form of an id")
    if not NAME.fullmatch(name):
        raise ValueError(
            "a name is 1 to 128 letters, digits, spaces and '_.-', and starts with a letter or digit"
        )
    return name


Name = Annotated[
    str,
    AfterValidator(_check_name),
    Field(description="Letters, digits, spaces and `_.-`. Reusing a name makes its next version."),
]
Ref = Annotated[str, Path(description="An id, `name@3`, `name@latest` or a bare name.")]


def context_of(request: Request) -> Context:
    return request.app.state.context


async def _context(request: Request) -> Context:  # async, or FastAPI would hop to a thread for it
    return context_of(request)


AppContext = Annotated[Context, Depends(_context)]


def json_reply(body: bytes, status: int = 200) -> Response:
    """For JSON that is already encoded. Declare its schema as the route's `response_model`."""
    return Response(body, status, media_type="application/json")


def api_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=StrictRoute)


class StrictRoute(APIRoute):
    """Refuses unknown query parameters, and reads a declared body as strict JSON, whatever its type."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        known = set(_query_names(self.dependant))

        async def strict(request: Request) -> Response:
            for key, value in request.query_params.multi_items():
                if key not in known:
                    raise unknown_parameter(key, known)
                _check_value(value)
            if self.body_field is not None:
                request = await _JsonRequest.read(request)
            return await handler(request)

        return strict


def unknown_parameter(key: str, known: set[str]) -> InputError:
    hint = did_you_mean(key, known) or f" This route takes {', '.join(sorted(known)) or 'none'}."
    return InputError("invalid_request", f"'{key[:100]}' is not a known query parameter.{hint}")


def decode_json(
    body: bytes, decoder: msgspec.json.Decoder, check: Callable[[object], None] | None = None
) -> Any:
    try:
        document = decoder.decode(body.removeprefix(b"\xef\xbb\xbf"))
        if check:
            check(document)
        return document
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if isinstance(error, msgspec.ValidationError) and decoder is not _ANYTHING:
            raise InputError("invalid_request", f"{str(error)[:300]}.") from None
        raise InputError(
            "invalid_json", f"The body must be UTF-8 JSON, without NaN or Infinity: {error}."
        ) from None


class _JsonRequest(Request):
    content: bytes
    document: object

    @classmethod
    async def read(cls, request: Request) -> _JsonRequest:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        self = cls(request.scope, request.receive)
        self.content = await request.body()
        self.document = decode_json(self.content or b"null", _ANYTHING, _check_value)
        return self

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> object:
        return self.document


def _check_value(value: object) -> None:
    """Refuse what a database or NumPy could not hold."""
    if isinstance(value, str) and "\0" in value:
        raise InputError("invalid_request", f"{value[:50]!r} holds a NUL character. Remove it.")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InputError("invalid_request", "An integer in the request is too large for 64 bits.")
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_value(item)


def _query_names(dependant: Dependant) -> Iterator[str]:
    for parameter in dependant.query_params:
        model = parameter.field_info.annotation
        if isinstance(model, type) and issubclass(model, BaseModel):
            yield from (field.alias or name for name, field in model.model_fields.items())
        else:
            yield parameter.alias
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)
