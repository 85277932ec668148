"""Python's values as JSON, and references as parts of a path."""

import math
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any
from urllib.parse import quote

import msgspec

from olserve.client.problems import Problem
from olserve.client.results import Reference, Resource

Ref = str | Reference
"""An id, `name@3`, `name@latest`, a bare name, or a result that the client returned."""


def path_of(kind: type[Resource], ref: Ref, *rest: str) -> str:
    parts = [ref if isinstance(ref, str) else ref.id, *rest]
    for part in parts:
        # The server decodes %2F before it routes, and httpx resolves dots, so quoting cannot carry these.
        if "/" in part or not part.strip("."):
            raise Problem("not_found", f"{part!r} cannot be an id, a name or an alias.")
    return "/".join([kind.collection(), *(quote(part, safe="@", errors="replace") for part in parts)])


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def encode(value: object) -> bytes:
    """NaN is null. An infinity is text that the server refuses: as null, it could pass for missing."""
    try:
        body = _encoder.encode(value)
    except UnicodeEncodeError as error:
        raise Problem("invalid_request", f"{error.object[:50]!r} is not valid Unicode.") from None
    return _encoder.encode(_spell_infinities(value)) if b"null" in body else body


def _spell_infinities(value: Any) -> Any:
    if isinstance(value, float):
        return str(value) if math.isinf(value) else value
    if isinstance(value, dict):
        return {name: _spell_infinities(item) for name, item in value.items()}
    return list(map(_spell_infinities, value)) if isinstance(value, list) else value


def _plain(value: Any) -> object:
    """For what msgspec does not know: our results, and NumPy's and pandas' values. The rest is text."""
    if isinstance(value, Reference):
        return value.id
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return _spell_infinities(dict(value))
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m"):
        return value.astype(str).tolist()  # or nanoseconds would become a bare integer
    return _spell_infinities(value.tolist()) if hasattr(value, "tolist") else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format=lambda value: _spell_infinities(float(value)))
