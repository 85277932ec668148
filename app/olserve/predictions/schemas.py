"""Prediction bodies. They are msgspec's, which reads a batch several times faster than pydantic."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from olserve.errors import TooLarge
from olserve.web.routing import decode_json
from olserve_core import InputError
from olserve_core.prediction.results import Options, Prediction

MAX_ROWS = 100_000
MAX_VALUES = 20_000_000
MAX_EXPLAINED_VALUES = 5_000_000
_MAX_OBJECTS = 5 * MAX_ROWS
_SURELY_WITHIN_BYTES = 2 * MAX_ROWS


class PredictRequest(Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Send `rows` or `columns`. Fields match by name, and extra ones are ignored."""

    rows: Annotated[list[dict[str, Any]], Meta(examples=[[{"area": 60, "zone": "a"}]])] | None = None
    columns: Annotated[dict[str, list[Any]], Meta(examples=[{"area": [60], "zone": ["a"]}])] | None = None


class ServedModel(Struct):
    id: str
    name: str | None
    version: int | None


class PredictReply(Struct, gc=False):
    """One result for each row, in order. If all fail, the reply is a 422 problem with these members."""

    model: ServedModel
    n_failed: int
    predictions: list[Prediction]


class _Untidy(PredictRequest, frozen=True, kw_only=True):
    rows: list[Any] | None = None


_tidy = msgspec.json.Decoder(PredictRequest)
_untidy = msgspec.json.Decoder(_Untidy, float_hook=lambda text: min(max(float(text), -1e308), 1e308))


def decode_request(body: bytes) -> PredictRequest:
    """A row that is no object, or that has a number too large for a float, is left to fail alone."""
    try:
        return decode(body, _tidy)
    except InputError:
        asked = decode(body, _untidy)
        return msgspec.structs.replace(
            asked, rows=asked.rows and [row if isinstance(row, dict) else {} for row in asked.rows]
        )


def decode(body: bytes, decoder: msgspec.json.Decoder) -> Any:
    """Counting marks is far quicker than decoding, and bounds what decoding would allocate."""
    if len(body) > _SURELY_WITHIN_BYTES:
        if body.count(b"{") > _MAX_OBJECTS:
            message = f"A request holds at most {MAX_ROWS:,} rows, and {_MAX_OBJECTS:,} '{{' in all."
            raise TooLarge("too_many_rows", f"{message} Split it, or leave out nested extra fields.")
        if len(body) > MAX_VALUES and body.count(b",") + body.count(b"[") > MAX_VALUES:
            raise TooLarge("too_many_rows", f"A request holds at most {MAX_VALUES:,} values. Split it.")
    return decode_json(body, decoder)


def too_many_rows(most: int = MAX_ROWS) -> TooLarge:
    message = f"This request is over {most:,} rows. Split it, or price a stored dataset with /scores."
    return TooLarge("too_many_rows", message)
