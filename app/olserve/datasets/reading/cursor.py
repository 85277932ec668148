"""Decode JSON records a few at a time, and name the line of a faulty one."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

import msgspec

from olserve.datasets.reading.source import LONGEST_ROW, unreadable
from olserve.datasets.reading.text import BLOCK_BYTES
from olserve_core.errors import InputError

SHAPE_HINT = 'Send [{"area": 60, "price": 140}, …], or one such object on each line.'
_SPACE = re.compile(r"[ \t\r\n]*")
_ITEMS = re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL)
_LINES = re.compile(r".*\}(?=\r?\n)", re.DOTALL)

Record = dict[str, Any]
_decode_items = msgspec.json.Decoder(list[Record]).decode
_decode_lines = msgspec.json.Decoder(Record).decode_lines
_decode_one = json.JSONDecoder().raw_decode


class Cursor:
    """A position in a file of which only a window is in memory."""

    def __init__(self, file: TextIO, first_line: Callable[[], int]) -> None:
        self._file = file
        self._first_line = first_line
        self._window = ""
        self._at = 0
        self._lines_before = 0
        self._is_tried = False

    def runs(self) -> Iterator[list[Record]]:
        """All the records, of an array or else one after another."""
        if not self.take("["):
            while self.peek():
                yield self.run(in_array=False)
            return
        if self.peek() != "]":
            yield self.run(in_array=True)
        while self.take(","):
            yield self.run(in_array=True)
        if not self.take("]") or self.peek():
            raise self.fault("the array is cut off, or lacks a comma, or has text after it")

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
                record, self._at = _decode_one(self._window, self._at)
                return record
            except (ValueError, RecursionError) as error:
                if len(self._window) - self._at > LONGEST_ROW or not self._read_more():
                    reason = getattr(error, "msg", "too long or too deep").removesuffix(" at")
                    raise self.fault(f"the record is cut off or is not valid ({reason})") from None

    def fault(self, what: str) -> InputError:
        line = self._lines_before + self._window.count("\n", 0, self._at) + self._first_line()
        return unreadable(f"At line {line} of the JSON, {what}. {SHAPE_HINT}")

    def _read_more(self) -> bool:
        more = self._file.read(max(BLOCK_BYTES, len(self._window) - self._at))
        self._lines_before += self._window.count("\n", 0, self._at)
        self._window = self._window[self._at :] + more
        self._at = 0
        self._is_tried = False
        return bool(more)
