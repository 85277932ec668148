"""JSON records: in an array, one on each line, or inside one object."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
lazy import polars as pl

from olserve.datasets.reading.cursor import Cursor, Record
from olserve.datasets.reading.documents import unwrapped
from olserve.datasets.reading.header import name_columns
from olserve.datasets.reading.source import (
    CELLS_PER_BATCH,
    Batch,
    Limits,
    Source,
    array_of,
    batch_of,
    unreadable,
)
from olserve.datasets.reading.text import BLOCK_BYTES, line_at, not_text, start_of
from olserve_core.spellings.words import EXACT_INTEGERS

_BLOCK_BYTES = 2**22
_DEEPEST = 4
_NULL = re.compile(rb'": ?null')

type Keys = tuple[str, ...]
"""The way to a value through nested objects."""


def open_records(path: Path, offset: int, encoding: str, limits: Limits) -> Source:
    optional: set[str] = set()

    def batches(as_text: object) -> Iterator[Batch]:
        try:
            found = unwrapped(path, offset, limits)
            if isinstance(found, dict):
                header = name_columns(list(found))
                optional.update(header.unnamed)
                yield Batch(dict(zip(header.names, found.values())))
            else:
                yield from _batches(found or path, 0 if found else offset, limits, optional)
        except UnicodeDecodeError:
            raise not_text(path, "utf-8") from None
        except UnicodeEncodeError:
            raise unreadable("The JSON has a \\u escape that is half of a character. Remove it.") from None

    return Source("json", batches, encoding=encoding, optional=optional)


def _batches(path: Path, offset: int, limits: Limits, parents: set[str]) -> Iterator[Batch]:
    """Polars reads lines for as long as they are flat and alike, and a cursor reads the rest."""
    known: dict[Keys, None] = {}
    n_rows = 0
    for names, frame, size in _flat_lines(path, offset):
        known = dict.fromkeys((key,) for key in names)
        offset += size
        n_rows += len(frame)
        limits.check_shape(n_rows, len(known))
        yield batch_of(name_columns(names).names, frame)
    with path.open(encoding="utf-8") as file:
        file.seek(offset)
        for records in _groups(Cursor(file, lambda: line_at(path, offset)).runs()):
            n_rows += len(records)
            found = {}
            for keys, values in _fields(records, (), parents):
                known[keys] = None
                limits.check_shape(n_rows, len(known))
                found[keys] = array_of(values)
            absent = array_of([None] * len(records))
            names = name_columns([".".join(keys) for keys in known]).names
            yield Batch({name: found.get(keys, absent) for name, keys in zip(names, known)})


def _groups(runs: Iterable[list[Record]]) -> Iterator[list[Record]]:
    group: list[Record] = []
    for run in runs:
        group += run
        if len(group) >= 256 and len(group) * max(len(group[-1]), 1) >= CELLS_PER_BATCH:
            yield group
            group = []
    if group:
        yield group


def _fields(records: list[Record], above: Keys, parents: set[str]) -> Iterator[tuple[Keys, list[Any]]]:
    """Each key's values. Those of a nested object are columns of their own, such as `home.area`."""
    names = records[0].keys()
    if not set().union(*records) <= names:  # faster than keeping their order every time
        names = dict.fromkeys(chain.from_iterable(records)).keys()
    for name in names:
        keys = (*above, name)
        values = list(map(dict.get, records, repeat(name)))
        if len(keys) < _DEEPEST and dict in set(map(type, values)):
            parents.add(".".join(keys))
            yield keys, [None if type(value) is dict else value for value in values]
            yield from _fields([value if type(value) is dict else {} for value in values], keys, parents)
        else:
            yield keys, values


def _flat_lines(path: Path, offset: int) -> Iterator[tuple[list[str], pl.DataFrame, int]]:
    """Blocks of lines with their keys and sizes, while the keys and types are those of the first."""
    sample = start_of(path, offset, BLOCK_BYTES).rpartition(b"\n")[0]
    types = {str: pl.String, bool: pl.Boolean, int: pl.Float64, float: pl.Float64}
    with suppress(ValueError, KeyError, RecursionError, pl.exceptions.PolarsError), path.open("rb") as file:
        first = msgspec.json.Decoder(Record).decode_lines(sample)
        schema: dict[str, Any] = dict.fromkeys(chain.from_iterable(first), pl.String)
        schema |= {key: types[type(value)] for r in first for key, value in r.items() if value is not None}
        file.seek(offset)
        while schema and (block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)).startswith(b"{"):
            frame = pl.read_ndjson(block, schema=schema)
            frame.columns = list(map(str, range(frame.width)))
            if not _is_faithful(frame, block):
                return
            yield list(schema), frame, len(block)


def _is_faithful(frame: pl.DataFrame, block: bytes) -> bool:
    """Polars drops a new key, makes text of any value in a column of text, and rounds a long id.

    The first two leave colons or quotes unaccounted for, unless the new key is only ever null.
    """
    texts = [column for column in frame if column.dtype == pl.String]
    n_keys = sum(column.count() for column in frame)
    if n_keys < frame.height * frame.width:
        n_keys += len(_NULL.findall(block))
    data = np.frombuffer(block, np.uint8)
    for mark, expected in ((":", n_keys), ('"', 2 * (n_keys + sum(column.count() for column in texts)))):
        in_texts = sum(int(column.str.count_matches(mark, literal=True).sum()) for column in texts)
        if np.count_nonzero(data == ord(mark)) != expected + in_texts:
            return False
    numbers = (column.to_numpy() for column in frame if column.dtype == pl.Float64)
    return not any((np.abs(values) >= EXACT_INTEGERS).any() for values in numbers)
