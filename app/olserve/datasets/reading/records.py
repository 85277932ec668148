"""A JSON array of records, or JSON Lines, decoded a few records at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TextIO

import msgspec

from olserve.datasets.reading.header import name_columns
from olserve.datasets.reading.source import (
    CELLS_PER_BATCH,
    LONGEST_ROW,
    Batch,
    Limits,
    Source,
    array_of,
    unreadable,
)
from olserve.datasets.reading.unpack import BLOCK_BYTES, not_text
from olserve_core.errors import InputError

# JSON under a comment or a code fence is refused as JSON, and not read as CSV under a title.
_START = re.compile(
    rb'(?:\xef\xbb\xbf)?(?:(?://|# |```).*\n)*\s*(?:\{\s*["}]|\[\s*(?:[]{["]|[-0-9.]+\s*[],]))'
)
_SPACE = re.compile(r"[ \t\r\n]*")
_SHAPE_HINT = 'Send [{"area": 60, "price": 140}, …], or one such object on each line.'
_ITEMS, _LINES = re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL), re.compile(r".*\}(?=\r?\n)", re.DOTALL)

Record = dict[str, Any]
_decode_items = msgspec.json.Decoder(list[Record]).decode
_decode_lines = msgspec.json.Decoder(Record).decode_lines


def looks_like_json(start: bytes) -> bool:
    return _START.match(start) is not None


def open_records(path: Path, encoding: str, limits: Limits) -> Source:
    return Source("json", lambda: _batches(path, limits), encoding=encoding)


def _batches(path: Path, limits: Limits) -> Iterator[Batch]:
    keys: dict[str, None] = {}
    n_rows = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for records in _groups(_runs(_Cursor(file))):
                if not set().union(*records) <= keys.keys():  # faster than keeping their order every time
                    keys |= dict.fromkeys(chain.from_iterable(records))
                n_rows += len(records)
                limits.check_shape(n_rows, len(keys))
                columns = [array_of(list(map(dict.get, records, repeat(key)))) for key in keys]
                yield Batch(name_columns(list(keys)).names, columns)
    except UnicodeDecodeError:
        raise not_text(path, "utf-8") from None
    except UnicodeEncodeError:
        raise unreadable("The JSON has a \\u escape that is half of a character. Remove it.") from None


def _wraps_a_table(record: Record) -> bool:
    nested = [value for value in record.values() if isinstance(value, list | dict)]
    return 0 < len(nested) == len(record) or any(isinstance(x, list | dict) for v in nested for x in v)


def _groups(runs: Iterator[list[Record]]) -> Iterator[list[Record]]:
    group: list[Record] = []
    for run in runs:
        group += run
        if len(group) >= 256 and len(group) * max(len(group[-1]), 1) >= CELLS_PER_BATCH:
            yield group
            group = []
    if group:
        yield group


def _runs(cursor: _Cursor) -> Iterator[list[Record]]:
    if not cursor.take("["):
        first = cursor.record()
        if not cursor.peek() and _wraps_a_table(first):
            raise unreadable(f"The JSON is one object that holds lists, not records. {_SHAPE_HINT}")
        yield [first]
        while cursor.peek():
            yield cursor.run(in_array=False)
        return
    if cursor.peek() != "]":
        yield cursor.run(in_array=True)
    while cursor.take(","):
        yield cursor.run(in_array=True)
    if not cursor.take("]") or cursor.peek():
        raise cursor.fault("the array is cut off, or lacks a comma, or has text after it")


class _Cursor:
    """A position in a file of which only a window is in memory."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._window, self._at, self._lines_before = file, "", 0, 0
        self._decode, self._is_tried = json.JSONDecoder().raw_decode, False

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            self._at = _SPACE.match(self._window, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._window) or not self._read_more():
                return self._window[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def run(self, in_array: bool) -> list[Record]:
        """Once in each window, msgspec takes all the records that seem to end in it.

        Python's decoder takes the others one by one: it is slower, but reads NaN and finds the faulty record.
        """
        if self.peek() and not self._is_tried:
            self._is_tried = True
            with suppress(msgspec.DecodeError, RecursionError):
                if run := (_ITEMS if in_array else _LINES).match(self._window, self._at):
                    records = _decode_items(f"[{run[0]}]") if in_array else _decode_lines(run[0])
                    self._at = run.end()
                    return records
        return [self.record()]

    def record(self) -> Record:
        if self.peek() != "{":
            raise self.fault("a record should start here")
        while True:
            try:
                record, self._at = self._decode(self._window, self._at)
                return record
            except (ValueError, RecursionError) as error:
                if len(self._window) - self._at > LONGEST_ROW or not self._read_more():
                    reason = getattr(error, "msg", "too long or too deep").removesuffix(" at")
                    raise self.fault(f"the record is cut off or is not valid ({reason})") from None

    def fault(self, what: str) -> InputError:
        line = self._lines_before + self._window.count("\n", 0, self._at) + 1
        return unreadable(f"At line {line} of the JSON, {what}. {_SHAPE_HINT}")

    def _read_more(self) -> bool:
        more = self._file.read(max(BLOCK_BYTES, len(self._window) - self._at))
        self._lines_before += self._window.count("\n", 0, self._at)
        self._window, self._at = self._window[self._at :] + more, 0
        self._is_tried = False
        return bool(more)
