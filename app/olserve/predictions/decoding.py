"""From a prediction's body to its fields, in the way that suits its size."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import astuple, replace

from olserve.errors import TooLarge
from olserve.predictions.schemas import MAX_ROWS, MAX_VALUES, PredictRequest, too_many_rows
from olserve.web.routing import decode_json
from olserve_core import InputError
from olserve_core.serving import ABSENT, in_turn

_BATCH_BYTES = 1 << 12
_PIECE_BYTES = 1 << 22
"""Decoding holds the interpreter, so a longer body is taken a row or a column at a time."""
_MOST_RECORD_FIELDS = 64
"""msgspec finds a struct's field by a linear search."""
_MAX_OBJECTS = 5 * MAX_ROWS
_SURELY_WITHIN_BYTES = 2 * MAX_ROWS
_TEXT_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity')
_CONSTANTS = {b"NaN": b"null", b"Infinity": b"1e999"}


class _Untidy(PredictRequest, frozen=True, kw_only=True):
    rows: list[Any] | None = None


class _Outline(PredictRequest, frozen=True, kw_only=True):
    rows: list[Raw] | None = None  # type: ignore[assignment]
    columns: dict[str, Raw] | None = None  # type: ignore[assignment]


def _clamped(text: str) -> float:
    return min(max(float(text), -1e308), 1e308)


_tidy, _untidy, _outline = Decoder(PredictRequest), Decoder(_Untidy, float_hook=_clamped), Decoder(_Outline)
_piece, _untidy_piece = Decoder(), Decoder(float_hook=_clamped)


class Records:
    """Rows of a model's own inputs, decoded as structs, which are far quicker to make and read than dicts.

    Only a message about a row needs it as it was sent.
    """

    def __init__(self, structs: list[Struct], inputs: tuple[str, ...], body: bytes) -> None:
        self.values = in_turn(reduce(iadd, map(astuple, structs), []), inputs)
        self._n_rows, self._body = len(structs), body

    def __len__(self) -> int:
        return self._n_rows

    def as_sent(self, row: int) -> dict[str, object]:
        return self._dicts[row]

    @cached_property
    def _dicts(self) -> list[dict[str, object]]:
        return _at_once(self._body).rows or []


def decode_request(body: bytes, inputs: tuple[str, ...]) -> PredictRequest:
    """A row that is no object, or that has a number too large for a float, is left to fail alone.

    The rows of a batch may come as `Records` of the `inputs`.
    """
    if len(body) < _BATCH_BYTES:
        return _at_once(body)
    check_size(body)
    if len(body) > _PIECE_BYTES:
        return _in_pieces(body)
    if len(inputs) <= _MOST_RECORD_FIELDS:
        with suppress(ValueError, InputError):  # a name that no struct can take, or an untidy body
            return _as_records(body, inputs)
    return _at_once(body)


def check_size(body: bytes) -> None:
    """Counting marks is far quicker than decoding, and bounds what decoding would allocate."""

    def count(mark: bytes) -> int:
        return sum(body.count(mark, at, at + _PIECE_BYTES) for at in range(0, len(body), _PIECE_BYTES))

    if len(body) > _SURELY_WITHIN_BYTES and count(b"{") > _MAX_OBJECTS:
        message = f"A request holds at most {MAX_ROWS:,} rows, and {_MAX_OBJECTS:,} '{{' in all."
        raise TooLarge("too_many_rows", f"{message} Split it, or leave out nested extra fields.")
    if len(body) > MAX_VALUES and count(b",") + count(b"[") > MAX_VALUES:
        raise TooLarge("too_many_rows", f"A request holds at most {MAX_VALUES:,} values. Split it.")


def without_nan(body: bytes) -> bytes:
    """Tensors come with `NaN` and `Infinity`, which JSON lacks. One is missing, and the other too large."""
    if not any(constant in body for constant in _CONSTANTS):
        return body
    return _TEXT_OR_CONSTANT.sub(lambda match: _CONSTANTS.get(match[0], match[0]), body)


def decode_column(name: str, raw: Raw) -> list[object]:
    values = _decode_piece(raw)
    if not isinstance(values, list):
        raise InputError("invalid_request", f"The values of '{name[:100]}' must be an array.")
    return values


def release(fields: object) -> None:
    """Free rows or columns one by one. Freeing millions of values at once would hold the interpreter."""
    while isinstance(fields, list) and fields:
        fields.pop()
    while isinstance(fields, dict) and fields:
        fields.popitem()


def _at_once(body: bytes) -> PredictRequest:
    try:
        return decode_json(body, _tidy)
    except InputError:
        asked = decode_json(body, _untidy)
        return replace(asked, rows=asked.rows and list(map(_as_row, asked.rows)))


def _as_records(body: bytes, inputs: tuple[str, ...]) -> PredictRequest:
    if not body.isascii():
        body.decode()  # the fields that a struct skips must be UTF-8 too
    asked = decode_json(body, _records_decoder(inputs))
    return replace(asked, rows=asked.rows and Records(asked.rows, inputs, body))


@lru_cache(256)
def _records_decoder(inputs: tuple[str, ...]) -> Decoder:
    fields = [(f"field{n}", Any, msgspec.field(default=ABSENT, name=name)) for n, name in enumerate(inputs)]
    row: Any = msgspec.defstruct("Row", fields, gc=False)
    rows = ("rows", list[row] | None, None)
    return Decoder(msgspec.defstruct("Batch", [rows], bases=(PredictRequest,), kw_only=True))


def _in_pieces(body: bytes) -> PredictRequest:
    asked = decode_json(body, _outline)
    if len(asked.rows or ()) > MAX_ROWS:
        raise too_many_rows()
    return replace(
        asked,
        rows=asked.rows and [_as_row(_decode_piece(raw)) for raw in asked.rows],
        columns=asked.columns and {name: decode_column(name, raw) for name, raw in asked.columns.items()},
    )


def _decode_piece(raw: Raw) -> object:
    try:
        return decode_json(bytes(raw), _piece)
    except InputError:
        return decode_json(bytes(raw), _untidy_piece)


def _as_row(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}
