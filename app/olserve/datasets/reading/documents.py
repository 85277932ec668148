"""The table inside one JSON object: an API's reply, or any of the layouts that pandas writes."""

import json
import mmap
import re
from collections.abc import Buffer, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Raw

from olserve.datasets.reading.cursor import SHAPE_HINT
from olserve.datasets.reading.source import LONGEST_ROW, Limits, array_of, unreadable
from olserve_core.errors import InputError, listing
from olserve_core.spellings.words import as_text

_USUAL_KEYS = ("data", "records", "rows", "items", "results", "features")
_RECORDS = re.compile(rb"\[\s*\{")
_members = msgspec.json.Decoder(dict[str, Raw]).decode


def unwrapped(path: Path, offset: int, limits: Limits) -> Path | dict[str, pa.Array] | None:
    """A file of the object's records, or else its columns. None if the JSON is not one such object."""
    try:
        members = _only_object(path, offset)
        if not members:
            return None
        limits.check_shape(0, len(members) if _all_start(members.values(), b"[") else 0)
        if {"columns", "data"} <= members.keys() and not _RECORDS.match(members["data"]):
            names, rows = (msgspec.json.decode(members[key]) for key in ("columns", "data"))
            return _of_rows(names, rows, limits)
        if (records := _records_in(members, depth=3)) is not None:
            target = path.with_name("records")
            target.write_bytes(records)
            return target
        if _all_start(members.values(), b"["):
            return _equally_long({key: array_of(msgspec.json.decode(each)) for key, each in members.items()})
        return _of_labelled(members, limits) if _all_start(members.values(), b"{") else None
    except msgspec.DecodeError, RecursionError, TypeError:
        raise _not_a_table() from None


def _only_object(path: Path, offset: int) -> dict[str, Raw] | None:
    """Its members, still undecoded."""
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[offset:]
    try:
        return _members(content)
    except (msgspec.DecodeError, RecursionError) as error:
        if "invalid character" in str(error) and len(content) < LONGEST_ROW:
            with suppress(ValueError, RecursionError):  # Python writes NaN, which only its own decoder reads
                return _members(msgspec.json.encode(json.loads(bytes(content))))
    return None


def _all_start(values: Iterable[Buffer], mark: bytes) -> bool:
    return all(memoryview(value)[:1] == mark for value in values)


def _records_in(members: dict[str, Raw], depth: int) -> Raw | None:
    lists = [key for key, value in members.items() if _RECORDS.match(value)]
    if len(lists) > 1:
        usual = [key for key in lists if key in _USUAL_KEYS]
        if len(usual) != 1:
            raise unreadable(f"The JSON holds several tables: {listing(lists)}. Send one of them.")
        lists = usual
    if lists:
        return members[lists[0]]
    objects = [value for value in members.values() if _all_start([value], b"{")]
    return _records_in(_members(objects[0]), depth - 1) if depth > 1 and len(objects) == 1 else None


def _of_rows(names: Any, rows: Any, limits: Limits) -> dict[str, pa.Array]:
    limits.check_shape(len(rows), len(names))
    if len(set(names)) < len(names) or any(type(row) is not list or len(row) != len(names) for row in rows):
        raise _not_a_table()
    return dict(zip(map(as_text, names), map(array_of, zip(*rows))))


def _of_labelled(members: dict[str, Raw], limits: Limits) -> dict[str, pa.Array] | None:
    """Columns of labelled cells, as pandas writes by default; or labelled rows."""
    first = msgspec.json.decode(next(iter(members.values())))
    has_numbered_rows = all(map(str.isdigit, first))
    is_mixed = len({isinstance(value, str) for value in first.values() if value is not None}) > 1
    if not has_numbered_rows and (is_mixed or all(map(str.isdigit, members))):
        rows = [msgspec.json.decode(value) for value in members.values()]
        names = list({name: None for row in rows for name in row})
        limits.check_shape(len(rows), len(names))
        return {"": array_of(list(members))} | {n: array_of([row.get(n) for row in rows]) for n in names}
    limits.check_shape(len(first), len(members))
    columns = {} if has_numbered_rows else {"": array_of(list(first))}
    for name, value in members.items():
        cells = msgspec.json.decode(value)
        if cells.keys() != first.keys():
            raise _not_a_table()
        columns[name] = array_of(list(map(cells.get, first)))
    return columns


def _equally_long(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    if len(set(map(len, columns.values()))) > 1:
        raise _not_a_table()
    return columns


def _not_a_table() -> InputError:
    return unreadable(f"The JSON is one object, whose parts are not records or whole columns. {SHAPE_HINT}")
