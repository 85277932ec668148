"""Split delimited text into rows and cells.

A quote opens a cell only at its start, or after spaces there. Inside, `""` is a quote.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from olserve_core.scanning.grid import Grid
from olserve_core.scanning.words import (
    STRIDE,
    as_word,
    bit_count,
    helper,
    is_among,
    kernel,
    lowest_bit,
    matches,
)
from olserve_core.spellings.words import PADDING

BLANK, SPANS_LINES, TEXT_AFTER_QUOTE, SPACE_BEFORE_QUOTE, BAD_QUOTE = 1, 2, 4, 8, 16
"""A bad quote is never closed, or spans lines and has text after it, so it may have swallowed rows."""

_QUOTE, _SPACE, _RETURN, _NEWLINE, _EXTRA = b'" \r\n\xff'
_PADDING = np.array([as_word(character) for character in PADDING])


@dataclass(frozen=True)
class Rows:
    """Row i has `widths[i]` cells, and came from the bytes from `bounds[i]` to `bounds[i + 1]`."""

    grid: Grid
    widths: np.ndarray
    bounds: np.ndarray
    flags: np.ndarray

    def cells(self, row: int, most: int | None = None) -> list[str]:
        """In a padded row, a quoted cell starts with a space, as the others do."""
        spans, data = self.grid.spans[self.grid.firsts[row] :][: self.widths[row]][:most], self.grid.data.data
        padding = " " if self.flags[row] & SPACE_BEFORE_QUOTE else ""
        return [
            padding * (data[start - 1] == _QUOTE) + str(data[start:stop], "utf-8", "replace")
            for start, stop in spans.tolist()
        ]

    def without_empty_cells(self) -> Rows:
        """For columns that are lined up by runs of spaces."""
        spans = self.grid.spans[: self.widths.sum()]
        is_filled = (spans[:, 0] < spans[:, 1]) | (self.grid.data[spans[:, 0] - 1] == _QUOTE)
        firsts = np.append(0, is_filled.cumsum())[np.append(0, self.widths.cumsum())].astype(np.int32)
        return Rows(
            Grid(self.grid.data, spans[is_filled], firsts[:-1]), np.diff(firsts), self.bounds, self.flags
        )


def room_for(size: int) -> np.ndarray:
    """An array to read a block into."""
    return np.empty(size + 1 + STRIDE, np.uint8)


def split(data: np.ndarray, size: int, delimiter: str, is_last: bool) -> Rows:
    """The whole rows in the first `size` bytes of an array from `room_for`, which is overwritten."""
    if not is_last and data[size - 1] == _RETURN:  # the rest of the line end may follow
        size -= 1
    data[size:] = _EXTRA
    if is_last and size and data[size - 1] not in (_RETURN, _NEWLINE):
        data[size], size = _NEWLINE, size + 1
    spans, firsts, bounds, flags = _split(data, size, ord(delimiter), is_last)
    return Rows(Grid(data, spans, firsts[:-1]), np.diff(firsts), bounds, flags)


@kernel
def _split(data: np.ndarray, size: int, delimiter: int, is_last: bool) -> tuple[np.ndarray, ...]:
    """A cell began at `start`. If it is quoted, that was at `opened`, its latest quote is at `closed`,
    and the latest line break inside any quotes is at `broken`."""
    most_cells = most_rows = 2
    for base in range(0, size, STRIDE):
        most_rows += bit_count(matches(data, base, _RETURN) | matches(data, base, _NEWLINE))
        most_cells += bit_count(matches(data, base, delimiter))
    spans, flags = np.empty((most_cells + most_rows, 2), np.int32), np.zeros(most_rows, np.uint8)
    firsts, bounds = np.zeros(most_rows, np.int32), np.zeros(most_rows, np.int32)
    cell = row = start = n_quotes = 0
    opened = closed = broken = -1
    for base in range(0, size, STRIDE):
        marks = matches(data, base, delimiter) | matches(data, base, _QUOTE)
        marks |= matches(data, base, _RETURN) | matches(data, base, _NEWLINE)
        while marks:
            at = base + lowest_bit(marks)
            marks &= marks - np.uint64(1)
            byte, first, stop = data[np.uint64(at)], start, at
            if byte == _QUOTE:
                if not n_quotes and _skip_spaces_back(data, start, at) == start:
                    opened, n_quotes = at, 1
                    flags[row] |= (at > start) * SPACE_BEFORE_QUOTE
                elif n_quotes % 2 or (n_quotes and at == closed + 1):
                    closed, n_quotes = at, n_quotes + 1
                continue
            if n_quotes % 2:
                broken = broken if byte == delimiter else at
                continue
            if n_quotes:
                first, stop = opened + 1, closed
                has_tail = _skip_spaces_back(data, closed, at) > closed + 1
                if broken > opened:
                    flags[row] |= SPANS_LINES | has_tail * BAD_QUOTE
                if has_tail or n_quotes > 2:
                    flags[row] |= has_tail * TEXT_AFTER_QUOTE
                    stop = _unquote(data, first, closed, at)
                n_quotes = 0
            elif at < start:  # the second half of a line end
                continue
            spans[np.uint64(cell), 0], spans[np.uint64(cell), 1] = first, stop
            cell, start = cell + 1, at + 1
            if byte != delimiter:
                start += byte == _RETURN and data[start] == _NEWLINE
                flags[row] |= _is_blank(data, spans, firsts[row], cell) * BLANK
                row += 1
                firsts[row], bounds[row] = cell, start
    if is_last and n_quotes:
        spans[cell, 0], spans[cell, 1], flags[row] = opened + 1, size, BAD_QUOTE
        row += 1
        firsts[row], bounds[row] = cell + 1, size
    return spans, firsts[: row + 1], bounds[: row + 1], flags[:row]


@helper
def _skip_spaces_back(data: np.ndarray, start: int, stop: int) -> int:
    while stop > start and data[stop - 1] == _SPACE:
        stop -= 1
    return stop


@helper
def _unquote(data: np.ndarray, start: int, closed: int, stop: int) -> int:
    """Close up a quoted cell's text in place, with any that follows its last quote. Returns the new end."""
    end = at = start
    while at < stop:
        at += at <= closed and data[at] == _QUOTE
        if at < stop:
            data[end] = data[at]
            end, at = end + 1, at + 1
    return end


@helper
def _is_blank(data: np.ndarray, spans: np.ndarray, first: int, last: int) -> bool:
    for cell in range(first, last):
        at: Any = np.int64(spans[cell, 0])
        while at < spans[cell, 1]:
            size = 1 + (data[at] >= 0x80) + (data[at] >= 0xE0)
            if _SPACE < data[at] < 0x80 or not is_among(data, at, size, _PADDING):
                return False
            at += size
    return True
